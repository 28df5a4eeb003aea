package cli

import (
	"context"
	"net"
	"strconv"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-gs/regatta/internal/cli/term"
	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
	allocationv1 "github.com/regatta-gs/regatta/pkg/apis/allocation/v1"
)

func (s *session) allocateCommand() *cobra.Command {
	var fleet string
	command := &cobra.Command{Use: "allocate", Short: "Allocate a game server", Args: cobra.NoArgs}
	command.Flags().StringVar(&fleet, "fleet", "", "take a server of this Fleet")
	command.MarkFlagsOneRequired("fleet")
	command.RunE = s.run(func(ctx context.Context, _ []string) error {
		client, err := s.connect()
		if err != nil {
			return err
		}
		request := &allocationv1.GameServerAllocation{}
		request.Spec.Selectors = []allocationv1.GameServerSelector{{
			LabelSelector: metav1.LabelSelector{MatchLabels: map[string]string{agonesv1.FleetNameLabel: fleet}},
		}}
		reply, err := client.Agones.AllocationV1().GameServerAllocations(client.Namespace).Create(ctx, request, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		status := reply.Status
		allocated := status.State == allocationv1.GameServerAllocationAllocated
		s.print(status, func() {
			if allocated {
				s.out.Line(term.Good.Of("Allocated "), term.Strong.Of("%s", status.GameServerName))
			}
			for _, port := range status.Ports {
				s.out.Linef("  %s  %s", port.Name, net.JoinHostPort(status.Address, strconv.Itoa(int(port.Port))))
			}
		})
		if !allocated {
			return answerNo("no Ready server in Fleet %q in namespace %q", fleet, client.Namespace)
		}
		return nil
	})
	return command
}
