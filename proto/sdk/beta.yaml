type: google.api.Service
config_version: 3
http:
  rules:
    - selector: agones.dev.sdk.beta.SDK.GetCounter
      get: /v1beta1/counters/{name}
    - selector: agones.dev.sdk.beta.SDK.UpdateCounter
      patch: /v1beta1/counters/{counterUpdateRequest.name}
      body: "counterUpdateRequest"
    - selector: agones.dev.sdk.beta.SDK.GetList
      get: /v1beta1/lists/{name}
    - selector: agones.dev.sdk.beta.SDK.UpdateList
      patch: /v1beta1/lists/{list.name}
      body: "list"
    - selector: agones.dev.sdk.beta.SDK.AddListValue
      post: /v1beta1/lists/{name}:addValue
      body: "*"
    - selector: agones.dev.sdk.beta.SDK.RemoveListValue
      post: /v1beta1/lists/{name}:removeValue
      body: "*"
