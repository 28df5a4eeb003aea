type: google.api.Service
config_version: 3
http:
  rules:
    - selector: agones.dev.sdk.alpha.SDK.PlayerConnect
      post: /alpha/player/connect
      body: "*"
    - selector: agones.dev.sdk.alpha.SDK.PlayerDisconnect
      post: /alpha/player/disconnect
      body: "*"
    - selector: agones.dev.sdk.alpha.SDK.SetPlayerCapacity
      put: /alpha/player/capacity
      body: "*"
    - selector: agones.dev.sdk.alpha.SDK.GetPlayerCapacity
      get: /alpha/player/capacity
    - selector: agones.dev.sdk.alpha.SDK.GetPlayerCount
      get: /alpha/player/count
    - selector: agones.dev.sdk.alpha.SDK.IsPlayerConnected
      get: /alpha/player/connected/{playerID}
    - selector: agones.dev.sdk.alpha.SDK.GetConnectedPlayers
      get: /alpha/player/connected
