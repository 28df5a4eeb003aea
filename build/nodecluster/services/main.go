// Command services stands in for what a cloud gives Services: DNS names and load balancer addresses.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	dns := flag.String("dns", "", "address at which to answer DNS queries")
	var balancers netip.Prefix
	flag.TextVar(&balancers, "load-balancers", balancers, "the /16 that load balancer addresses come from")
	flag.Parse()
	log.Fatal(run(context.Background(), *dns, balancers))
}

func run(ctx context.Context, dns string, balancers netip.Prefix) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 5*time.Second) // The resync retries a failed patch.
	services := factory.Core().V1().Services()
	changed := func(obj any) {
		if err := assignAddress(ctx, client, obj.(*corev1.Service), balancers); err != nil {
			log.Print(err)
		}
	}
	if _, err := services.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }}); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return serveDNS(dns, services.Lister())
}

// assignAddress only has to name an address: kube-proxy routes it.
func assignAddress(ctx context.Context, client kubernetes.Interface, service *corev1.Service, balancers netip.Prefix) error {
	clusterIP, ok := addressOf(service)
	if !ok || service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	address := balancers.Addr().As4()
	copy(address[2:], clusterIP[2:])
	patch := fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, netip.AddrFrom4(address))
	_, err := client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func addressOf(service *corev1.Service) ([4]byte, bool) {
	address, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil || !address.Is4() {
		return [4]byte{}, false
	}
	return address.As4(), true
}

func serveDNS(address string, services listers.ServiceLister) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	packet := make([]byte, 1500)
	for {
		size, asker, err := socket.ReadFrom(packet)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, err := answer(query, services).Pack(); err == nil {
			_, _ = socket.WriteTo(reply, asker) // The asker retries.
		}
	}
}

func answer(query dnsmessage.Message, services listers.ServiceLister) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RCode: dnsmessage.RCodeNameError},
		Questions: query.Questions,
	}
	question := query.Questions[0]
	qualified, inCluster := strings.CutSuffix(question.Name.String(), ".svc.cluster.local.")
	name, namespace, _ := strings.Cut(qualified, ".")
	service, err := services.Services(namespace).Get(name)
	if err != nil || !inCluster {
		return reply
	}
	reply.RCode = dnsmessage.RCodeSuccess
	if address, ok := addressOf(service); ok && question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: address},
		}}
	}
	return reply
}
