interactions:
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=info&titles=Portal%3ACurrent+events%2F2020+May+1%7CPortal%3ACurrent+events%2F2020+May+2%7CPortal%3ACurrent+events%2F2020+May+3&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"ns":100,"title":"Portal:Current
        events/2020 May 3","missing":true,"contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr"},{"pageid":2,"ns":100,"title":"Portal:Current
        events/2020 May 1","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-09T08:00:00Z","lastrevid":7,"length":326},{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-02T23:50:00Z","lastrevid":8,"length":217,"new":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=info&titles=Portal%3ACurrent+events%2F2020+May+1%7CPortal%3ACurrent+events%2F2020+May+2%7CPortal%3ACurrent+events%2F2020+May+3&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"ns":100,"title":"Portal:Current
        events/2020 May 3","missing":true,"contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr"},{"pageid":2,"ns":100,"title":"Portal:Current
        events/2020 May 1","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-09T08:00:00Z","lastrevid":7,"length":326},{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-02T23:50:00Z","lastrevid":8,"length":217,"new":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=2&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":2,"ns":100,"title":"Portal:Current
        events/2020 May 1","revisions":[{"revid":2,"parentid":0,"timestamp":"2020-04-30T20:00:00Z"},{"revid":3,"parentid":2,"timestamp":"2020-05-01T09:00:00Z"},{"revid":4,"parentid":3,"timestamp":"2020-05-01T12:00:00Z"},{"revid":5,"parentid":4,"timestamp":"2020-05-01T12:03:00Z"},{"revid":6,"parentid":5,"timestamp":"2020-05-01T15:00:00Z"},{"revid":7,"parentid":6,"timestamp":"2020-05-09T08:00:00Z"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=2%7C3%7C5%7C6%7C7&rvprop=ids%7Ccontent&rvslots=main&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":2,"ns":100,"title":"Portal:Current
        events/2020 May 1","revisions":[{"revid":2,"parentid":0,"slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Current
        events|year=2020|month=05|day=1|content=\n<!-- All news items below this line
        -->\n''''''Business and economy''''''\n*\n<!-- All news items above this line
        -->}}"}}},{"revid":3,"parentid":2,"slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Current
        events|year=2020|month=05|day=1|content=\n<!-- All news items below this line
        -->\n''''''Business and economy''''''\n*[[Port strike]]\n**[[Docker|Dockers]]
        close the port. [https://post.example/1 (''''The Post'''')]\n<!-- All news
        items above this line -->}}"}}},{"revid":5,"parentid":4,"slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Current
        events|year=2020|month=05|day=1|content=\n<!-- All news items below this line
        -->\n''''''Business and economy''''''\n*[[Port strike]]\n**[[Docker|Dockers]]
        close the port. [https://post.example/1 (''''The Post'''')]\n<!-- All news
        items above this line -->}}"}}},{"revid":6,"parentid":5,"slots":{"main":{"texthidden":true}}},{"revid":7,"parentid":6,"slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Current
        events|year=2020|month=05|day=1|content=\n<!-- All news items below this line
        -->\n''''''Business and economy''''''\n*[[Port strike]]\n**[[Docker|Dockers]]
        close the port for a week. [https://post.example/1 (''''The Post'''')]\n*A
        flood cuts the coast road. [https://wire.example/2 (Wire)]\n<!-- All news
        items above this line -->}}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=3&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","revisions":[{"revid":8,"parentid":0,"timestamp":"2020-05-02T23:50:00Z"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=8&rvprop=ids%7Ccontent&rvslots=main&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","revisions":[{"revid":8,"parentid":0,"slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Current
        events|year=2020|month=05|day=1|content=\n<!-- All news items below this line
        -->\n''''''Business and economy''''''\n*The bank holds its rate. [https://wire.example/3
        (Wire)]\n<!-- All news items above this line -->}}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=info&titles=Portal%3ACurrent+events%2F2020+May+1%7CPortal%3ACurrent+events%2F2020+May+2&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":2,"ns":100,"title":"Portal:Current
        events/2020 May 1","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-09T08:00:00Z","lastrevid":7,"length":326},{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-02T23:50:00Z","lastrevid":8,"length":217,"new":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=info&titles=Portal%3ACurrent+events%2F2020+May+1%7CPortal%3ACurrent+events%2F2020+May+2&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":2,"ns":100,"title":"Portal:Current
        events/2020 May 1","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-09T08:00:00Z","lastrevid":7,"length":326},{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr","touched":"2020-05-02T23:55:00Z","lastrevid":9,"length":279}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=3&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","revisions":[{"revid":8,"parentid":0,"timestamp":"2020-05-02T23:50:00Z"},{"revid":9,"parentid":8,"timestamp":"2020-05-02T23:55:00Z"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=9&rvprop=ids%7Ccontent&rvslots=main&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"pageid":3,"ns":100,"title":"Portal:Current
        events/2020 May 2","revisions":[{"revid":9,"parentid":8,"slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Current
        events|year=2020|month=05|day=1|content=\n<!-- All news items below this line
        -->\n''''''Business and economy''''''\n*The bank holds its rate. [https://wire.example/3
        (Wire)]\n*A flood cuts the coast road. [https://wire.example/2 (Wire)]\n<!--
        All news items above this line -->}}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=info&titles=Portal%3ACurrent+events%2F2020+June+1&format=json&formatversion=2&maxlag=5
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2026-12-25","query":{"pages":[{"ns":100,"title":"Portal:Current
        events/2020 June 1","missing":true,"contentmodel":"wikitext","pagelanguage":"en","pagelanguagehtmlcode":"en","pagelanguagedir":"ltr"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
version: 1
