interactions:
- request:
    body: '{"as_of":"2026-01-15","url":"https://northern-wire.example/ardenia/bank-cuts"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/fetch
  response:
    body:
      string: '{"result":false,"message":"The archive has no capture of that URL on
        or before 2026-01-15.","errorCode":404}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 404
      message: Not Found
- request:
    body: '{"as_of":"2026-01-15","url":"https://northern-wire.example/ardenia/bank-cuts/"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/fetch
  response:
    body:
      string: '{"result":false,"message":"The archive has no capture of that URL on
        or before 2026-01-15.","errorCode":404}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 404
      message: Not Found
- request:
    body: '{"as_of":"2026-01-15","url":"https://www.northern-wire.example/ardenia/bank-cuts"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/fetch
  response:
    body:
      string: '{"result":false,"message":"The archive has no capture of that URL on
        or before 2026-01-15.","errorCode":404}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 404
      message: Not Found
version: 1
