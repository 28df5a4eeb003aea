apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: from-file
spec:
  replicas: 1
  template:
    spec:
      ports:
        - containerPort: 7654
      template:
        spec:
          containers:
            - name: game
              image: registry.regatta.dev/simple-game-server:0.1.0
