# A game that needs no SDK library: a shell script that uses curl.
# Once allocated, it plays a match of two seconds and shuts down.
# To run it without containers: bin/regatta-dev --dir DIR --image curlimages/curl=sh -f examples/shell-game.yaml
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: shell-game
spec:
  replicas: 1
  template:
    spec:
      template:
        spec:
          containers:
            - name: game
              image: curlimages/curl
              command: [sh]
              args:
                - -ec
                - |
                  sdk() { route=$1; shift; curl -sSf "$@" "localhost:$AGONES_SDK_HTTP_PORT/$route"; }
                  trap 'exit 0' TERM
                  while sdk health -d '{}' >/dev/null; do sleep 2; done &
                  sdk metadata/label -X PUT -d '{"key": "map", "value": "dust"}'
                  sdk ready -d '{}'
                  sdk watch/gameserver -N | { grep -qm1 '"state": *"Allocated"' && sleep 2 && sdk shutdown -d '{}'; } &
                  wait
