# Sizes the example Fleet with the plug-in in this folder. Needs the feature gate WasmAutoscaler.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: example
spec:
  fleetName: example
  policy:
    type: Wasm
    wasm:
      from:
        url:
          # Wherever you serve plugin.wasm. Add `hash` beside `from` to pin its SHA-256.
          url: http://127.0.0.1:8000/plugin.wasm
      config:
        spare: "3"
