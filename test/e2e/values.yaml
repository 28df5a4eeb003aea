# What test/e2e needs of an installation.
agones:
  featureGates: PlayerTracking=true&WasmAutoscaler=true
  image:
    sdk:
      cpuRequest: 1m
