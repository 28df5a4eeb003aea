#!/usr/bin/env bash
# One Kubernetes node with a real kubelet, for a Debian machine with no container engine.
# It runs as root, in a network namespace that has no route out.
#
#   cluster.sh tools           install what is missing (apt-get, micromamba, go)
#   cluster.sh up              start an empty cluster
#   cluster.sh load ARCHIVE... load images
#   cluster.sh run COMMAND...  run a command where it can reach the cluster, with kubectl, helm and helm3
#   cluster.sh down            stop the cluster and delete its state
#
# NODE_TOOLS is where programs are installed, NODE_STATE where state and logs go.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
tools=${NODE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/regatta}
state=${NODE_STATE:-/var/tmp/regatta-node}
kubernetes=${NODE_KUBERNETES:-1.34}
readonly network=regatta-node node=node-1 address=10.70.0.1
readonly pods=10.71.0.0/20 services=10.72.0.0/16 balancers=10.73.0.0/16
readonly pause_image=registry.regatta.dev/pause:1
pki=$state/pki runtime=$state/containerd.sock
export PATH=$tools/bin:$tools/kubernetes-$kubernetes/bin:$PATH KUBECONFIG=$state/super-admin.conf

die() {
  echo "cluster.sh: $*" >&2
  exit 1
}

# "ip netns exec" would mount a new /sys, in which the kubelet finds no cgroups.
enter=(nsenter "--net=/run/netns/$network" env -u HTTP_PROXY -u HTTPS_PROXY -u http_proxy -u https_proxy)

containers() { ctr --address "$runtime" --namespace k8s.io "$@"; }

daemon() {
  setsid "${enter[@]}" "$@" </dev/null &>"$state/logs/$1.log" &
  echo "$!" >"$state/$1.pid"
}

wait_for() {
  local deadline=$((SECONDS + 300))
  until "${enter[@]}" "$@" &>/dev/null; do
    ((SECONDS < deadline)) || die "gave up waiting for: $*; the logs are in $state/logs"
    sleep 1
  done
}

conda_packages() {
  local prefix=$tools/$1 program=$2
  [[ -x $prefix/bin/$program ]] && return
  command -v micromamba >/dev/null || die "micromamba is needed to install Kubernetes and Helm from conda-forge"
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "${@:3}"
}

tools() {
  local debian=(containerd runc containernetworking-plugins iptables iproute2 conntrack)
  if ! dpkg --status "${debian[@]}" &>/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${debian[@]}"
  fi
  conda_packages "kubernetes-$kubernetes" kubelet kubernetes-{server,node,client}"=$kubernetes"
  conda_packages helm4 helm kubernetes-helm=4
  conda_packages helm3 helm kubernetes-helm=3
  CGO_ENABLED=0 go build -C "$here" -o "$tools/bin/" ./etcd ./services
  ln -sf ../helm4/bin/helm "$tools/bin/helm"
  ln -sf ../helm3/bin/helm "$tools/bin/helm3"
  CGO_ENABLED=0 go run -C "$here/../release" . image -root "$here" -out "$tools" "$pause_image" ./pause /pause >/dev/null
}

create_network() {
  ip netns add "$network"
  ip -netns "$network" -batch - <<END
link set lo up
link add name node0 up type bridge
address add $address/24 dev node0
route add $services dev node0
route add $balancers dev node0
END
  "${enter[@]}" sysctl --quiet net.ipv4.ip_forward=1
}

# kubeadm makes the certificates and kubeconfigs, and nothing else.
create_credentials() {
  local common=(--cert-dir "$pki" --apiserver-advertise-address "$address" --kubernetes-version "$(kubeadm version -o short | cut -d+ -f1)")
  "${enter[@]}" kubeadm init phase certs all "${common[@]}" --service-cidr "$services"
  "${enter[@]}" kubeadm init phase kubeconfig all "${common[@]}" --kubeconfig-dir "$state" --node-name "$node"
} &>"$state/logs/kubeadm.log"

start_control_plane() {
  daemon etcd --data-dir "$state/etcd" --unsafe-no-fsync
  daemon kube-apiserver \
    --advertise-address "$address" --etcd-servers http://127.0.0.1:2379 --service-cluster-ip-range "$services" \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key" \
    --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key" \
    --proxy-client-cert-file "$pki/front-proxy-client.crt" --proxy-client-key-file "$pki/front-proxy-client.key" \
    --requestheader-client-ca-file "$pki/front-proxy-ca.crt" --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra-
  wait_for kubectl get --raw /readyz
  local lone=(--leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 400)
  daemon kube-scheduler --kubeconfig "$state/scheduler.conf" "${lone[@]}"
  daemon kube-controller-manager --kubeconfig "$state/controller-manager.conf" "${lone[@]}" \
    --use-service-account-credentials --service-account-private-key-file "$pki/sa.key" --root-ca-file "$pki/ca.crt"
  daemon services -dns "$address:53" -load-balancers "$balancers"
}

start_node() {
  local template
  mkdir -p "$state/node"
  for template in "$here"/node/*; do
    sed -e "s|@STATE@|$state|g; s|@ADDRESS@|$address|g; s|@PODS@|$pods|g; s|@PAUSE@|$pause_image|g" \
      "$template" >"$state/node/${template##*/}"
  done
  daemon containerd --config "$state/node/containerd.toml"
  wait_for ctr --address "$runtime" version
  load "$tools/pause.tar"
  daemon kubelet --config "$state/node/kubelet.yaml" --kubeconfig "$state/kubelet.conf" \
    --hostname-override "$node" --node-ip "$address" --root-dir "$state/kubelet" --cert-dir "$state/kubelet/pki"
  # A zero leaves alone the conntrack settings, which belong to the whole machine.
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override "$node" --cluster-cidr "$pods" \
    --conntrack-{max-per-core,tcp-timeout-established,tcp-timeout-close-wait}=0
  wait_for kubectl wait node "$node" --for condition=Ready --timeout 0
  wait_for kubectl get serviceaccount default
}

up() {
  [[ -e /run/netns/$network ]] && die "a cluster is already up; run: $0 down"
  mkdir -p "$state/logs"
  create_network
  create_credentials
  start_control_plane
  start_node
}

load() {
  local archive
  for archive; do containers images import "$archive" >/dev/null; done
}

down() {
  local id
  if [[ -S $runtime ]]; then
    # Were the kubelet left running, it would restart the containers.
    [[ -f $state/kubelet.pid ]] && grep -qs "$state" "/proc/$(<"$state/kubelet.pid")/cmdline" && kill -KILL "$(<"$state/kubelet.pid")"
    for id in $(containers tasks list --quiet 2>/dev/null); do
      containers tasks delete --force "$id" &>/dev/null || true
    done
  fi
  # The daemons, and the shims that containerd started, are all in this namespace.
  if [[ -e /run/netns/$network ]]; then
    for id in $(ip netns pids "$network"); do kill -KILL "$id" 2>/dev/null || true; done
    ip netns delete "$network"
  fi
  findmnt --raw --noheadings --output TARGET | { grep "^$state/" || true; } | sort --reverse | xargs --no-run-if-empty umount --lazy
  if [[ -f $state/logs/kubeadm.log ]]; then rm -rf "$state"; fi
}

((EUID == 0)) || die "run this as root"
case ${1:-} in
  tools | up | load | down) "$@" ;;
  run) exec "${enter[@]}" "${@:2}" ;;
  *) die "expected tools, up, load, run or down" ;;
esac
