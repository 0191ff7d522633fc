interactions:
- request:
    body: '{"as_of":"2026-01-15","url":"https://bank-of-ardenia.example/policy-rate"}'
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
        of Ardenia: current policy rate [fiction]","host":"bank-of-ardenia.example","crawl_date":"2025-12-04T14:10:00Z","publish_date":"2025-12-04T14:10:00Z","text":"The
        policy rate is 4.25 percent. The committee left it unchanged on 4 December
        2025. The next rate decision is on 29 January 2026."}'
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
- request:
    body: '{"as_of":"2026-01-15","prompt":"What is the policy rate?","summarize":true,"url":"https://bank-of-ardenia.example/policy-rate"}'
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
        of Ardenia: current policy rate [fiction]","host":"bank-of-ardenia.example","crawl_date":"2025-12-04T14:10:00Z","publish_date":"2025-12-04T14:10:00Z","text":"The
        policy rate is 4.25 percent. The committee left it unchanged on 4 December
        2025. The next rate decision is on 29 January 2026.","summary":"The policy
        rate is 4.25 percent. The committee left it unchanged on 4 December 2025.
        The next rate decision is on 29 January 2026.","summary_kind":"excerpts"}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
version: 1
