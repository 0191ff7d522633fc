interactions:
- request:
    body: '{"as_of":"2026-01-15","url":"https://news.example/held"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/fetch
  response:
    body:
      string: ''
    headers:
      Content-Type:
      - application/json
    status:
      code: 500
      message: Internal Server Error
version: 1
