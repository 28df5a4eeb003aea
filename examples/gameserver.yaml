# One copy of the example game, outside any Fleet, on both UDP and TCP.
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: example
spec:
  ports:
    - name: game
      containerPort: 7654
      protocol: TCPUDP
  template:
    spec:
      containers:
        - name: game
          image: registry.regatta.dev/simple-game-server:0.1.0
          args: [-tcp]
