interactions:
- request:
    body: '{"as_of":"2020-01-01","corpus":["cc_news"],"k":5,"mode":"hybrid","query":"bank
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
      string: '{"mode":"bm25","hits":[],"candidates":0,"timing":{"total_ms":1}}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
version: 1
