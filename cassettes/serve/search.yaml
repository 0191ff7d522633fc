interactions:
- request:
    body: '{"as_of":"2026-01-15","corpus":["cc_news"],"k":3,"mode":"hybrid","query":"bank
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
      string: '{"mode":"bm25","hits":[{"url":"https://ardenia-ledger.example/economy/bank-holds-in-december","title":"Bank
        of Ardenia holds at 4.25 percent [fiction]","host":"ardenia-ledger.example","crawl_date":"2025-12-04T16:30:00Z","publish_date":"2025-12-04T16:30:00Z","snippet":"The
        Bank of Ardenia kept its policy rate at 4.25 percent. The rate decision passed
        by seven votes to two. The governor said a cut is unlikely while inflation
        stays above 3 percent.","score":5.117925442671533},{"url":"https://bank-of-ardenia.example/policy-rate","title":"Bank
        of Ardenia: current policy rate [fiction]","host":"bank-of-ardenia.example","crawl_date":"2025-12-04T14:10:00Z","publish_date":"2025-12-04T14:10:00Z","snippet":"The
        policy rate is 4.25 percent. The committee left it unchanged on 4 December
        2025. The next rate decision is on 29 January 2026.","score":4.7814078977903804},{"url":"https://northern-wire.example/ardenia/december-inflation","title":"Inflation
        falls to 2.6 percent and traders bet on a cut [fiction]","host":"northern-wire.example","crawl_date":"2026-01-14T09:15:00Z","publish_date":"2026-01-14T09:15:00Z","snippet":"Inflation
        in Ardenia fell to 2.6 percent in December. Traders now think the Bank of
        Ardenia is likely to cut at its rate decision on 29 January.","score":3.4775261083846645}],"candidates":3,"timing":{"total_ms":2}}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
- request:
    body: '{"as_of":"2026-02-15","corpus":["cc_news"],"k":3,"mode":"hybrid","query":"bank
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
      string: '{"mode":"bm25","hits":[{"url":"https://northern-wire.example/ardenia/bank-cuts","title":"Bank
        of Ardenia cuts its policy rate to 4.00 percent [fiction]","host":"northern-wire.example","crawl_date":"2026-01-29T14:25:00Z","publish_date":"2026-01-29T14:25:00Z","snippet":"The
        Bank of Ardenia cut its policy rate by a quarter point, by six votes to three.
        After the rate decision the governor said that another cut before the summer
        is in doubt.","score":6.3690191576996895},{"url":"https://bank-of-ardenia.example/policy-rate","title":"Bank
        of Ardenia: current policy rate [fiction]","host":"bank-of-ardenia.example","crawl_date":"2026-01-29T14:02:00Z","publish_date":"2026-01-29T14:02:00Z","snippet":"The
        policy rate is 4.00 percent. The committee cut it by a quarter point on 29
        January 2026. The next rate decision is on 19 March 2026.","score":5.889265737671946},{"url":"https://ardenia-ledger.example/economy/bank-holds-in-december","title":"Bank
        of Ardenia holds at 4.25 percent [fiction]","host":"ardenia-ledger.example","crawl_date":"2025-12-04T16:30:00Z","publish_date":"2025-12-04T16:30:00Z","snippet":"The
        Bank of Ardenia kept its policy rate at 4.25 percent. The rate decision passed
        by seven votes to two. The governor said a cut is unlikely while inflation
        stays above 3 percent.","score":4.987973324519812}],"candidates":3,"timing":{"total_ms":1}}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
version: 1
