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
      string: '{"result": false, "message": "Try again", "errorCode": 429}'
    headers:
      Content-Type:
      - application/json
      Retry-After:
      - '0'
    status:
      code: 429
      message: Too Many Requests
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
      string: '{"mode": "hybrid", "hits": [{"url": "https://news.example/held", "title":
        "Held", "crawl_date": "2026-01-10T09:00:00Z", "publish_date": null, "snippet":
        "The bank held its rate."}], "candidates": 1, "echo": "bank cuts policy rate"}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
version: 1
