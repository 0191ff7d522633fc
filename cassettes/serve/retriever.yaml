interactions:
- request:
    body: '{"allowed_domains":["bank-of-ardenia.example"],"as_of":"2026-02-15","corpus":["cc_news"],"k":1,"mode":"hybrid","query":"current
      policy rate"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/search
  response:
    body:
      string: '{"mode":"bm25","hits":[{"url":"https://bank-of-ardenia.example/policy-rate","title":"Bank
        of Ardenia: current policy rate [fiction]","host":"bank-of-ardenia.example","crawl_date":"2026-01-29T14:02:00Z","publish_date":"2026-01-29T14:02:00Z","snippet":"The
        policy rate is 4.00 percent. The committee cut it by a quarter point on 29
        January 2026. The next rate decision is on 19 March 2026.","score":6.524742408593432}],"candidates":1,"timing":{"total_ms":2}}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
- request:
    body: '{"as_of":"2026-02-15","url":"https://bank-of-ardenia.example/policy-rate"}'
    headers:
      content-type:
      - application/json
      user-agent:
      - backsearch
    method: POST
    uri: http://127.0.0.1/fetch
  response:
    body:
      string: '{"url":"https://bank-of-ardenia.example/policy-rate","title":"Bank
        of Ardenia: current policy rate [fiction]","host":"bank-of-ardenia.example","crawl_date":"2026-01-29T14:02:00Z","publish_date":"2026-01-29T14:02:00Z","text":"The
        policy rate is 4.00 percent. The committee cut it by a quarter point on 29
        January 2026. The next rate decision is on 19 March 2026."}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
version: 1
