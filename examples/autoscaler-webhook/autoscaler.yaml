# Sizes the example Fleet with the webhook in this folder.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: example
spec:
  fleetName: example
  policy:
    type: Webhook
    webhook:
      # Beside `make dev`: go run ./examples/autoscaler-webhook -listen 127.0.0.1:8000
      # In a cluster, give `service: {name, namespace, path}` instead, and `caBundle` for HTTPS.
      url: http://127.0.0.1:8000/scale
