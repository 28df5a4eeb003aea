kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
containerRuntimeEndpoint: unix://@STATE@/containerd.sock
podLogsDir: "@STATE@/logs/pods"
maxPods: 250
authentication:
  x509:
    clientCAFile: "@STATE@/pki/ca.crt"
authorization:
  mode: AlwaysAllow
clusterDomain: cluster.local
clusterDNS: ["@ADDRESS@"]
resolvConf: ""
# The machine is shared: do not manage its cgroups, and do not react to its swap or disk.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 50Mi
