type: google.api.Service
config_version: 3
http:
  rules:
    - selector: allocation.AllocationService.Allocate
      post: /gameserverallocation
      body: "*"
