interactions:
- request:
    body: '{"as_of":"2026-01-15","corpus":["cc_news"],"k":5,"mode":"hybrid","query":"bank
      cuts policy rate"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/search
  response:
    body:
      string: '{"result": false, "message": "Over capacity", "errorCode": 503}'
    headers:
      Content-Type:
      - application/json
      Retry-After:
      - '3600'
    status:
      code: 503
      message: Service Unavailable
version: 1
