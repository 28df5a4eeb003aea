# Five warm copies of the example game.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: example
spec:
  replicas: 5
  template:
    spec:
      ports:
        - name: game
          containerPort: 7654
      counters:
        rooms:
          capacity: 4
      lists:
        players:
          capacity: 8
      template:
        spec:
          containers:
            - name: game
              image: registry.regatta.dev/simple-game-server:0.1.0
              resources:
                requests:
                  cpu: 10m
                  memory: 32Mi
