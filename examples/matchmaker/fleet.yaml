# Matches of four, for the matchmaker beside this file.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    spec:
      ports:
        - name: default
          containerPort: 7654
      lists:
        players:
          capacity: 4
      template:
        spec:
          containers:
            - name: game
              image: registry.regatta.dev/simple-game-server:0.1.0
