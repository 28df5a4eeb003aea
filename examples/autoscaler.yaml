# Keeps five servers of examples/fleet.yaml beyond those in matches.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: example
spec:
  fleetName: example
  policy:
    type: Buffer
    buffer:
      bufferSize: 5
      maxReplicas: 20
