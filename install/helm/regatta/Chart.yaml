apiVersion: v2
name: regatta
description: Runs, scales and allocates dedicated game servers, through Agones' API.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
home: https://github.com/regatta-gs/regatta
keywords: [game-servers, multiplayer, agones]
