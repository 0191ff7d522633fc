interactions:
- request:
    body: '{"allowed_domains":["ardenia-ledger.example"],"as_of":"2026-01-15","corpus":["cc_news"],"k":2,"mode":"hybrid","query":"bank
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
        stays above 3 percent.","score":5.117925442671533},{"url":"https://ardenia-ledger.example/economy/hiring-slows","title":"Hiring
        slows three weeks before the rate decision [fiction]","host":"ardenia-ledger.example","crawl_date":"2026-01-07T11:05:00Z","publish_date":"2026-01-07T11:05:00Z","snippet":"Ardenian
        employers added 4,000 jobs in December, the fewest in two years. Two members
        of the Bank of Ardenia''s committee have voiced support for a rate cut.","score":3.3424555941925087}],"candidates":2,"timing":{"total_ms":2}}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
      message: OK
version: 1
