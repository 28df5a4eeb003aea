# Keeps 20 spare servers in the example Fleet on Friday evenings, and 5 at other times.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: example
spec:
  fleetName: example
  policy:
    type: Chain
    chain:
      - id: friday
        type: Schedule
        schedule:
          activePeriod: {startCron: "0 18 * * FRI", duration: 6h, timezone: Europe/Paris}
          policy:
            type: Buffer
            buffer: {bufferSize: 20, maxReplicas: 100}
      - id: usual
        type: Buffer
        buffer: {bufferSize: 5, maxReplicas: 50}
