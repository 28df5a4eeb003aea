package explain

import "strings"

// Cause names a kind of trouble. Programs may match on it.
type Cause string

// The causes. docs/troubleshooting.md has a row for each.
const (
	ImagePull           Cause = "ImagePull"
	NoRoom              Cause = "NoRoom"
	NoHostPort          Cause = "NoHostPort"
	NoSuitableNode      Cause = "NoSuitableNode"
	Quota               Cause = "Quota"
	Refused             Cause = "Refused"
	Stuck               Cause = "Stuck"
	Crash               Cause = "Crash"
	PodLost             Cause = "PodLost"
	NeverReady          Cause = "NeverReady"
	MissedHealthPings   Cause = "MissedHealthPings"
	ControllerBehind    Cause = "ControllerBehind"
	AllInUse            Cause = "AllInUse"
	AutoscalerAtMaximum Cause = "AutoscalerAtMaximum"
	AutoscalerFailing   Cause = "AutoscalerFailing"
	UnknownLabel        Cause = "UnknownLabel"
	UnknownKey          Cause = "UnknownKey"
	Full                Cause = "Full"
	NoMatch             Cause = "NoMatch"
)

// wording gives each cause its title and its advice.
func wording() map[Cause][2]string {
	return map[Cause][2]string{
		ImagePull:           {"The image cannot be pulled", "Check the image's name and tag, that it was pushed, and the Pod's imagePullSecrets."},
		NoRoom:              {"No node has room", "Add nodes or raise the node pool's limit, or lower the Pod's resource requests."},
		NoHostPort:          {"No node has the host port free", "Add nodes, or widen the port range (gameservers.maxPort). A Static port fits once on each node."},
		NoSuitableNode:      {"No node suits the Pod", "Compare the Pod's nodeSelector, affinity and tolerations with the nodes' labels and taints."},
		Quota:               {"A quota refuses new servers", "Raise or meet the quota that `kubectl describe resourcequota` shows, or make the Fleet smaller."},
		Refused:             {"The cluster refuses to create the server or its Pod", "Change the template, or the policy that the message names."},
		Stuck:               {"The Pod does not start", "Fix what the message names; `kubectl describe pod` has the Pod's Events."},
		Crash:               {"The game crashes or exits early", "Fix the build, or apply the last template that worked. OOMKilled means that the memory limit is too low."},
		PodLost:             {"The server lost its Pod or its node", "Look for evictions, preemption and node failures in `kubectl get events`."},
		NeverReady:          {"The game has not called Ready", "Call the SDK's Ready once the game takes players. If it should have, `kubectl logs` shows where it waits."},
		MissedHealthPings:   {"The game missed its health pings", "Ping the SDK within every health.periodSeconds. For a slow start, raise health.initialDelaySeconds."},
		ControllerBehind:    {"The controller has not caught up", "If this lasts, run `regatta doctor`."},
		AllInUse:            {"No server is left for a new match", "Scale the Fleet up, or give it a FleetAutoscaler that keeps a buffer of Ready servers."},
		AutoscalerAtMaximum: {"The autoscaler is at its maximum", "Raise maxReplicas, or maxCapacity, in the FleetAutoscaler's policy."},
		AutoscalerFailing:   {"The autoscaler cannot size the Fleet", "Fix the policy or its webhook. Until then the Fleet keeps its size."},
		UnknownLabel:        {"No server has a label that the request asks for", "Correct the selector or the namespace, or add the label to the Fleet's spec.template.metadata."},
		UnknownKey:          {"No server has a counter or list that the request asks for", "Correct the name, or declare it in the Fleet's template."},
		Full:                {"The counter or list is full", "Fall back to a Ready server with a second selector, raise the capacity, or scale the Fleet on this key."},
		NoMatch:             {"No server meets the whole selector", "Loosen the filter that leaves no server, or add a fallback selector."},
	}
}

func (c Cause) with(detail string) Finding {
	words := wording()[c]
	return Finding{Cause: c, Title: words[0], Detail: detail, Advice: words[1]}
}

// sidecarVerdict is the Event with which a sidecar, ours or Agones', gives up on a silent game.
const sidecarVerdict = "Health check failure"

// classify reads a message of the controller's. These quote the scheduler, the
// kubelet and admission, none of which gives its reasons in any form but text.
func classify(message string, otherwise Cause) Cause {
	for _, rule := range []struct {
		cause   Cause
		phrases []string
	}{
		{MissedHealthPings, []string{sidecarVerdict}},
		{Quota, []string{"exceeded quota", "failed quota"}},
		{NoHostPort, []string{"didn't have free ports", "has fewer ports than"}},
		{NoRoom, []string{"Insufficient ", "Too many pods", "no nodes available"}},
		{NoSuitableNode, []string{"nodes are available"}},
		{ImagePull, []string{"ImagePullFailed"}},
		{Refused, []string{"cannot be created", "cannot create", "PodRefused"}},
		{PodLost, []string{"its Pod was", "its Pod no longer"}},
		{Crash, []string{"exit code", "the game restarted", "its Pod failed"}},
	} {
		for _, phrase := range rule.phrases {
			if strings.Contains(message, phrase) {
				return rule.cause
			}
		}
	}
	return otherwise
}

// fromMessage leaves out the scheduler's account of preemption, which is long and never the cause.
func fromMessage(message string, otherwise Cause) Finding {
	for _, tail := range []string{" preemption: ", " no new claims to deallocate"} {
		message, _, _ = strings.Cut(message, tail)
	}
	return classify(message, otherwise).with(message)
}
