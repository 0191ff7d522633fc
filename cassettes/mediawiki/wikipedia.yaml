interactions:
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Caf%C3%A9+%26+Co%3F+100%25&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Chirp&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Chirper&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":5,"pageid":32,"logpage":15,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Chirper&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2022-02-01","limits":{"logevents":500},"query":{"logevents":[{"logid":5,"pageid":32,"logpage":15,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Circle+one&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Circle+two&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Collapse+of+Harbour+Bank&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Comet&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":9,"pageid":23,"logpage":22,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Comet+%28train%29&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":10,"pageid":34,"logpage":23,"type":"move","action":"move","timestamp":"2022-08-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Dock+Savings&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+Zed&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+Zed&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2022-02-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+bus+defeat&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+factory&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+forged+summary&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+market&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+mill&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":8,"pageid":0,"logpage":21,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+quay&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":13,"pageid":36,"logpage":24,"type":"move","action":"move_redir","timestamp":"2022-08-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=FUTURE+wreck&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Ferry+strike&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":6,"pageid":33,"logpage":18,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Guarded&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":3,"pageid":26,"logpage":26,"type":"protect","action":"protect","timestamp":"2020-06-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=HB&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Harbor+Bank&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Harbour+Bank&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2020-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2020-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Harbour+Bank&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Harbour+Bank&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2024-06-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Lighthouse&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Mill&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":7,"pageid":0,"logpage":21,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Never+written&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Old+name&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":2,"pageid":31,"logpage":25,"type":"move","action":"move","timestamp":"2020-06-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Pier+Fund&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Port+Town&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Quay&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":11,"pageid":24,"logpage":24,"type":"move","action":"move","timestamp":"2022-02-01T10:00:00Z"},{"logid":12,"pageid":24,"logpage":35,"type":"delete","action":"delete_redir","timestamp":"2022-08-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Removed&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":4,"pageid":0,"logpage":14,"type":"delete","action":"delete","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Renamed+early&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Stormy&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[{"logid":14,"pageid":27,"logpage":27,"type":"protect","action":"protect","timestamp":"2022-02-01T10:00:00Z"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=logevents&letitle=Wishful+link&ledir=newer&lelimit=max&leprop=ids%7Ctype%7Ctimestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","limits":{"logevents":500},"query":{"logevents":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=bus+crews&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"FUTURE
        bus defeat","pageid":20}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=bus+crews+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=collaps&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=collaps+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=collapse&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"HB","pageid":6},{"ns":0,"title":"Harbour
        Bank","pageid":2}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=collapse+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=collapse+lender&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"Harbour Bank","pageid":2}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=collapse+lender+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=ferry+crews&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"FUTURE
        ferry victory","pageid":18}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=ferry+crews+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=harbour+bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"Dock Savings","pageid":8},{"ns":0,"title":"HB","pageid":6},{"ns":0,"title":"Harbor
        Bank","pageid":7},{"ns":0,"title":"Harbour Bank","pageid":2},{"ns":0,"title":"Port
        Town","pageid":5}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=harbour+bank+collapse&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"HB","pageid":6},{"ns":0,"title":"Harbour
        Bank","pageid":2}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=harbour+bank+collapse+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=harbour+bank+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=harbour+bank+prosper&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=harbour+bank+prosper+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=incategory+defunct+banks&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=incategory+defunct+banks+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=lender+collapse&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"Harbour Bank","pageid":2}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=lender+collapse&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2024-06-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"Harbour Bank","pageid":2}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=lender+collapse+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=lender+collapse+creationdate%3A%3C2024-06-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2024-06-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=lender+new+collapse&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=lender+new+collapse+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=messaging+service&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"FUTURE
        Zed","pageid":15}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=messaging+service+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=pier+fund&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Pier
        Fund","pageid":9}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=pier+fund+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=rope&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Rope
        works","pageid":30}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=rope+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=tram+crews&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Tram
        strike","pageid":19}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=tram+crews+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=victory&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Ferry
        strike","pageid":33}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=victory+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=zed&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Chirper","pageid":32},{"ns":0,"title":"Wishful
        link","pageid":17}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=20&srprop=&srinfo=&srsearch=zed+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=80&srprop=&srinfo=&srsearch=harbour+bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[{"ns":0,"title":"Collapse
        of Harbour Bank","pageid":4},{"ns":0,"title":"Dock Savings","pageid":8},{"ns":0,"title":"HB","pageid":6},{"ns":0,"title":"Harbor
        Bank","pageid":7},{"ns":0,"title":"Harbour Bank","pageid":2},{"ns":0,"title":"Port
        Town","pageid":5}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&list=search&srwhat=text&srlimit=80&srprop=&srinfo=&srsearch=harbour+bank+creationdate%3A%3C2021-01-03&srqiprofile=empty&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"warnings":{"main":{"warnings":"Unrecognized parameter: srqiprofile."}},"batchcomplete":true,"requestid":"2021-01-01","query":{"search":[]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=10&rvstartid=16&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":10,"ns":0,"title":"Circle
        one","revisions":[{"revid":16,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":24,"sha1":"2705d28ea5f6c9dc24b1d816b3f5c18e5f9944c3","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=11&rvstartid=17&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":11,"ns":0,"title":"Circle
        two","revisions":[{"revid":17,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":24,"sha1":"ca32bcc8a2ef07a27534ca7f826d80849fbc8a91","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=12&rvstart=2021-01-01T23%3A59%3A58Z&rvlimit=max&rvprop=ids%7Csha1&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":12,"ns":0,"title":"Lighthouse","revisions":[{"revid":19,"parentid":18,"sha1hidden":true},{"revid":18,"parentid":0,"sha1":"4a0db92739a06a8beb2cfe0d0f357e12ed0e2bc1"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=12&rvstartid=18&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":12,"ns":0,"title":"Lighthouse","revisions":[{"revid":18,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":24,"sha1":"4a0db92739a06a8beb2cfe0d0f357e12ed0e2bc1","comment":""},{"revid":19,"parentid":18,"timestamp":"2020-11-11T11:11:11Z","size":10,"sha1hidden":true,"comment":""},{"revid":20,"parentid":19,"timestamp":"2021-01-01T23:59:59Z","size":24,"sha1":"623b46fac8865c0437c57ea514cd74a2193a2109","comment":""},{"revid":21,"parentid":20,"timestamp":"2021-01-02T00:00:00Z","size":6,"sha1":"3c73fa052ecafb7e76e0193a0950bac7c3f57528","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=12&rvstartid=20&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":12,"ns":0,"title":"Lighthouse","revisions":[{"revid":20,"parentid":19,"timestamp":"2021-01-01T23:59:59Z","size":24,"sha1":"623b46fac8865c0437c57ea514cd74a2193a2109","comment":""},{"revid":21,"parentid":20,"timestamp":"2021-01-02T00:00:00Z","size":6,"sha1":"3c73fa052ecafb7e76e0193a0950bac7c3f57528","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=13&rvstartid=22&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: "{\"batchcomplete\":true,\"requestid\":\"2021-01-01\",\"query\":{\"pages\":[{\"pageid\":13,\"ns\":0,\"title\":\"Caf\xE9
        & Co? 100%\",\"revisions\":[{\"revid\":22,\"parentid\":0,\"timestamp\":\"2019-03-01T10:00:00Z\",\"size\":44,\"sha1\":\"7b6bd0205fb898fb1052106e592d637bee768a98\",\"comment\":\"\"}]}]},\"limits\":{\"revisions\":500}}"
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=15&rvstartid=24&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":15,"ns":0,"title":"FUTURE
        Zed","revisions":[{"revid":24,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":37,"sha1":"79ea1c7fb99bb191d752fbf46651680a75406173","comment":""},{"revid":44,"parentid":24,"timestamp":"2022-02-01T10:00:00Z","size":37,"sha1":"79ea1c7fb99bb191d752fbf46651680a75406173","comment":"Admin
        moved page [[Chirper]] to [[FUTURE Zed]]: See [[Chirper]] and [[Talk:Chirper]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=15&rvstartid=44&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2022-02-01","query":{"pages":[{"pageid":15,"ns":0,"title":"FUTURE
        Zed","revisions":[{"revid":44,"parentid":24,"timestamp":"2022-02-01T10:00:00Z","size":37,"sha1":"79ea1c7fb99bb191d752fbf46651680a75406173","comment":"Admin
        moved page [[Chirper]] to [[FUTURE Zed]]: See [[Chirper]] and [[Talk:Chirper]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=16&rvstartid=25&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":16,"ns":0,"title":"Chirp","revisions":[{"revid":25,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":21,"sha1":"831856fa76f07da998481df8d49de52e8b1fe422","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=17&rvstartid=26&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":17,"ns":0,"title":"Wishful
        link","revisions":[{"revid":26,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":24,"sha1":"e8ec080f7468a8b176deddb476423750ba372ee7","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=18&rvstartid=27&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":18,"ns":0,"title":"FUTURE
        ferry victory","revisions":[{"revid":27,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":45,"sha1":"d7c13a5344ac5dc9b6843e44e756810113a46f6b","comment":""},{"revid":46,"parentid":27,"timestamp":"2022-02-01T10:00:00Z","size":45,"sha1":"d7c13a5344ac5dc9b6843e44e756810113a46f6b","comment":"Admin
        moved page [[Ferry strike]] to [[FUTURE ferry victory]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=19&rvstartid=28&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":19,"ns":0,"title":"Tram
        strike","revisions":[{"revid":28,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":43,"sha1":"93057427470a4beaffcfa4e347190d002a00c0f1","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=2&rvstartid=2&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2020-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2020-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"revid":2,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":35,"sha1":"117618cde012b12053528f43b83d7362d949aab2","comment":""},{"revid":3,"parentid":2,"timestamp":"2020-06-01T10:00:00Z","size":243,"sha1":"d6bb56ec527a5066b34d90985de9d842b268d79b","comment":""},{"revid":4,"parentid":3,"timestamp":"2023-03-10T10:00:00Z","size":85,"sha1":"0735dc5045a4adbf784b66c227bc378daf240179","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=2&rvstartid=3&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"revid":3,"parentid":2,"timestamp":"2020-06-01T10:00:00Z","size":243,"sha1":"d6bb56ec527a5066b34d90985de9d842b268d79b","comment":""},{"revid":4,"parentid":3,"timestamp":"2023-03-10T10:00:00Z","size":85,"sha1":"0735dc5045a4adbf784b66c227bc378daf240179","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=2&rvstartid=4&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2024-06-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"revid":4,"parentid":3,"timestamp":"2023-03-10T10:00:00Z","size":85,"sha1":"0735dc5045a4adbf784b66c227bc378daf240179","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=20&rvstartid=29&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":20,"ns":0,"title":"FUTURE
        bus defeat","revisions":[{"revid":29,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":42,"sha1":"4c9773771779620c68f6b219ecad73765e328356","comment":""},{"revid":58,"parentid":29,"timestamp":"2022-11-11T11:11:11Z","size":42,"sha1":"4c9773771779620c68f6b219ecad73765e328356","commenthidden":true}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=21&rvstartid=30&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":21,"ns":0,"title":"FUTURE
        factory","revisions":[{"revid":30,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":32,"sha1":"0aaba071f3e4c9e859a6a7a7271e5117e9dcef40","comment":""},{"revid":48,"parentid":30,"timestamp":"2022-02-01T10:00:00Z","size":32,"sha1":"0aaba071f3e4c9e859a6a7a7271e5117e9dcef40","comment":"Admin
        moved page [[Mill]] to [[FUTURE mill]] without leaving a redirect"},{"revid":49,"parentid":48,"timestamp":"2022-02-01T10:00:00Z","size":32,"sha1":"0aaba071f3e4c9e859a6a7a7271e5117e9dcef40","comment":"Admin
        moved page [[FUTURE mill]] to [[FUTURE factory]] without leaving a redirect"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=22&rvstartid=31&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":22,"ns":0,"title":"FUTURE
        wreck","revisions":[{"revid":31,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":22,"sha1":"e9469670e717a6b7f3726b63b90e693b959b66c9","comment":""},{"revid":50,"parentid":31,"timestamp":"2022-02-01T10:00:00Z","size":22,"sha1":"e9469670e717a6b7f3726b63b90e693b959b66c9","comment":"Admin
        moved page [[Comet]] to [[FUTURE wreck]] without leaving a redirect"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=23&rvstartid=32&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":23,"ns":0,"title":"Comet","revisions":[{"revid":32,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":23,"sha1":"7a6bcb03e4208e0af0e1777ce7490cd9f2526491","comment":""},{"revid":51,"parentid":32,"timestamp":"2022-08-01T10:00:00Z","size":23,"sha1":"7a6bcb03e4208e0af0e1777ce7490cd9f2526491","comment":"Admin
        moved page [[Comet (train)]] to [[Comet]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=24&rvstartid=33&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":24,"ns":0,"title":"Quay","revisions":[{"revid":33,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":32,"sha1":"1cb1d7a1b14fff7c16506f7a34ac2201ab29203a","comment":""},{"revid":53,"parentid":33,"timestamp":"2022-02-01T10:00:00Z","size":32,"sha1":"1cb1d7a1b14fff7c16506f7a34ac2201ab29203a","comment":"Admin
        moved page [[Quay]] to [[FUTURE quay]]"},{"revid":55,"parentid":53,"timestamp":"2022-08-01T10:00:00Z","size":32,"sha1":"1cb1d7a1b14fff7c16506f7a34ac2201ab29203a","comment":"Admin
        moved page [[FUTURE quay]] to [[Quay]] over redirect"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=25&rvstartid=41&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":25,"ns":0,"title":"Renamed
        early","revisions":[{"revid":41,"parentid":34,"timestamp":"2020-06-01T10:00:00Z","size":41,"sha1":"283f58c73a28fbe9610fa20a92632cb59391147f","comment":"Admin
        moved page [[Old name]] to [[Renamed early]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=27&rvstartid=36&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":27,"ns":0,"title":"Stormy","revisions":[{"revid":36,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":34,"sha1":"2e444483889e6236411ffa4c9d6050f25599e6e2","comment":""},{"revid":57,"parentid":36,"timestamp":"2022-02-01T10:00:00Z","size":34,"sha1":"2e444483889e6236411ffa4c9d6050f25599e6e2","comment":"Protected
        \"[[Stormy]]\": See [[FUTURE storm]] ([Edit=Allow only administrators] (indefinite)
        [Move=Allow only administrators] (indefinite))"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=29&rvstartid=37&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":29,"ns":0,"title":"FUTURE
        market","revisions":[{"revid":37,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":34,"sha1":"aaa7d9ad9fdfd4529635f89acd9b674a436f916f","comment":""},{"revid":38,"parentid":0,"timestamp":"2023-03-10T10:00:00Z","size":14,"sha1":"3c81481ed7dce9663f57c9222bcf2490166b6ddd","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=30&rvstartid=39&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":30,"ns":0,"title":"Rope
        works","revisions":[{"revid":39,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":18,"sha1":"2b0d4673e02414cd8d883e228a8e45e03f6b9d3b","comment":""},{"revid":40,"parentid":39,"timestamp":"2022-02-01T10:00:00Z","size":18,"sha1":"2b0d4673e02414cd8d883e228a8e45e03f6b9d3b","comment":"moved
        page [[FUTURE forged summary]] to [[Rope works]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=31&rvstartid=42&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":31,"ns":0,"title":"Old
        name","revisions":[{"revid":42,"parentid":0,"timestamp":"2020-06-01T10:00:00Z","size":27,"sha1":"849135e3a35068590fb21d2fc9a91843d7a83980","comment":"Admin
        moved page [[Old name]] to [[Renamed early]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=32&rvstartid=45&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2022-02-01","query":{"pages":[{"pageid":32,"ns":0,"title":"Chirper","revisions":[{"revid":45,"parentid":0,"timestamp":"2022-02-01T10:00:00Z","size":24,"sha1":"e8ec080f7468a8b176deddb476423750ba372ee7","comment":"Admin
        moved page [[Chirper]] to [[FUTURE Zed]]: See [[Chirper]] and [[Talk:Chirper]]"}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=4&rvstartid=7&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2024-06-01","query":{"pages":[{"pageid":4,"ns":0,"title":"Collapse
        of Harbour Bank","revisions":[{"revid":7,"parentid":0,"timestamp":"2023-03-10T10:00:00Z","size":43,"sha1":"58223473c38dd550855f3038c8265148509aaec2","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=5&rvstartid=8&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":5,"ns":0,"title":"Port
        Town","revisions":[{"revid":8,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":72,"sha1":"84e86444c9cf88d36db2329fe41a04b2061dff7f","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=6&rvstartid=9&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":6,"ns":0,"title":"HB","revisions":[{"revid":9,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":34,"sha1":"aab28968a49e84ed00697eb06eef2f426c750e19","comment":""},{"revid":10,"parentid":9,"timestamp":"2023-03-10T10:00:00Z","size":38,"sha1":"ecd15c6a9aa7cea1e67543bebd3d5c6c7e73fb9c","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=8&rvstartid=12&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":8,"ns":0,"title":"Dock
        Savings","revisions":[{"revid":12,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":31,"sha1":"ffc7c57b9a501f830c406d6d70ed5c4518278138","comment":""},{"revid":13,"parentid":12,"timestamp":"2023-03-10T10:00:00Z","size":26,"sha1":"60c8ad034b8469153934951491679293fe9f38d7","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&pageids=9&rvstartid=14&rvdir=newer&rvlimit=max&rvprop=ids%7Ctimestamp%7Csize%7Csha1%7Ccomment&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":9,"ns":0,"title":"Pier
        Fund","revisions":[{"revid":14,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","size":23,"sha1":"2faf9a25237aa338b2172ef93db62508adedf533","comment":""},{"revid":15,"parentid":14,"timestamp":"2023-03-10T10:00:00Z","size":35,"sha1":"8ed8cec027d3f6abe6f254ae1e8070e769025398","comment":""}]}]},"limits":{"revisions":500}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=18&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":12,"ns":0,"title":"Lighthouse","revisions":[{"revid":18,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Lighthouse''''''
        stands."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=2&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"timestamp":"2019-03-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=24&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":15,"ns":0,"title":"FUTURE
        Zed","revisions":[{"timestamp":"2019-03-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=27&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":18,"ns":0,"title":"FUTURE
        ferry victory","revisions":[{"timestamp":"2019-03-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=28&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":19,"ns":0,"title":"Tram
        strike","revisions":[{"timestamp":"2019-03-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=29&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":20,"ns":0,"title":"FUTURE
        bus defeat","revisions":[{"timestamp":"2019-03-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=3&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"timestamp":"2020-06-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=39&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":30,"ns":0,"title":"Rope
        works","revisions":[{"timestamp":"2019-03-01T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=4&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"timestamp":"2023-03-10T10:00:00Z"}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&revids=99999&rvprop=timestamp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"badrevids":{"99999":{"revid":99999,"missing":true}}}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2020-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Harbour_Bank&format=json&formatversion=2&maxlag=5&requestid=2020-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2020-01-01","query":{"normalized":[{"fromencoded":false,"from":"Harbour_Bank","to":"Harbour
        Bank"}],"pages":[{"pageid":2,"ns":0,"title":"Harbour Bank","revisions":[{"revid":2,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Harbour
        Bank'''''' is a new lender."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A58Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Lighthouse&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|18","continue":"||"},"requestid":"2021-01-01","query":{"pages":[{"pageid":12,"ns":0,"title":"Lighthouse","revisions":[{"revid":19,"parentid":18,"timestamp":"2020-11-11T11:11:11Z","slots":{"main":{"texthidden":true}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=15&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":15,"ns":0,"title":"FUTURE
        Zed","revisions":[{"revid":24,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Chirper''''''
        is a messaging service."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=17&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":17,"ns":0,"title":"Wishful
        link","revisions":[{"revid":26,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[FUTURE Zed]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=18&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":18,"ns":0,"title":"FUTURE
        ferry victory","revisions":[{"revid":27,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"Since
        May the ferry crews have stayed ashore."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=19&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":19,"ns":0,"title":"Tram
        strike","revisions":[{"revid":28,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"Since
        June the tram crews have stayed home."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=2&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|2","continue":"||"},"requestid":"2021-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"revid":3,"parentid":2,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Infobox
        company\n| name = Harbour Bank\n| assets = {{US$|12 billion}}\n}}\n''''''Harbour
        Bank'''''' is a lender in [[Port Town]], {{convert|5|km|mi}} from the sea.
        Its status is {{Status}}.\n\n== Results ==\n{|\n! Year !! Profit\n|-\n| 2019
        || 40 million\n|}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=20&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":20,"ns":0,"title":"FUTURE
        bus defeat","revisions":[{"revid":29,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"Since
        July the bus crews have stayed away."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=21&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":21,"ns":0,"title":"FUTURE
        factory","revisions":[{"revid":30,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Mill''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=22&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":22,"ns":0,"title":"FUTURE
        wreck","revisions":[{"revid":31,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Comet''''''
        is a ship."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=23&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":23,"ns":0,"title":"Comet","revisions":[{"revid":32,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Comet''''''
        is a train."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=24&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":24,"ns":0,"title":"Quay","revisions":[{"revid":33,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Quay''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=30&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":30,"ns":0,"title":"Rope
        works","revisions":[{"revid":39,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"Rope
        is made here."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=32&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":32,"ns":0,"title":"Chirper"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=33&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":33,"ns":0,"title":"Ferry
        strike"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=4&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":4,"ns":0,"title":"Collapse
        of Harbour Bank"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=5&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":5,"ns":0,"title":"Port
        Town","revisions":[{"revid":8,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Port
        Town'''''' is a town. The lender Harbour Bank has its office there."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=6&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":6,"ns":0,"title":"HB","revisions":[{"revid":9,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Harbour Bank#Results]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=7&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":7,"ns":0,"title":"Harbor
        Bank"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=8&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":8,"ns":0,"title":"Dock
        Savings","revisions":[{"revid":12,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Dock
        Savings'''''' is a lender."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=9&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":9,"ns":0,"title":"Pier
        Fund","revisions":[{"revid":14,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Port Town]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=99999&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":99999,"missing":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=%25FF&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"title":"%FF","invalidreason":"The
        requested page title contains invalid characters: \"%FF\".","invalid":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Caf%C3%A9_%26_Co%3F_100%25&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: "{\"batchcomplete\":true,\"requestid\":\"2021-01-01\",\"query\":{\"normalized\":[{\"fromencoded\":false,\"from\":\"Caf\xE9_&_Co?_100%\",\"to\":\"Caf\xE9
        & Co? 100%\"}],\"pages\":[{\"pageid\":13,\"ns\":0,\"title\":\"Caf\xE9 & Co?
        100%\",\"revisions\":[{\"revid\":22,\"parentid\":0,\"timestamp\":\"2019-03-01T10:00:00Z\",\"slots\":{\"main\":{\"contentmodel\":\"wikitext\",\"contentformat\":\"text/x-wiki\",\"content\":\"'''Caf\xE9
        & Co? 100%''' is a made-up subject.\"}}}]}]}}"
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Chirp&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":16,"ns":0,"title":"Chirp","revisions":[{"revid":25,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Chirper]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Chirper&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":32,"ns":0,"title":"Chirper"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Circle+one&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":10,"ns":0,"title":"Circle
        one","revisions":[{"revid":16,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Circle two]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Circle+two&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":11,"ns":0,"title":"Circle
        two","revisions":[{"revid":17,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Circle one]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Circle_one&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Circle_one","to":"Circle
        one"}],"pages":[{"pageid":10,"ns":0,"title":"Circle one","revisions":[{"revid":16,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Circle two]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Collapse_of_Harbour_Bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Collapse_of_Harbour_Bank","to":"Collapse
        of Harbour Bank"}],"pages":[{"pageid":4,"ns":0,"title":"Collapse of Harbour
        Bank"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Comet&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":23,"ns":0,"title":"Comet","revisions":[{"revid":32,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Comet''''''
        is a train."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Comet_%28train%29&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Comet_(train)","to":"Comet
        (train)"}],"pages":[{"pageid":34,"ns":0,"title":"Comet (train)"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Dock_Savings&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Dock_Savings","to":"Dock
        Savings"}],"pages":[{"pageid":8,"ns":0,"title":"Dock Savings","revisions":[{"revid":12,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Dock
        Savings'''''' is a lender."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE+Zed&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":15,"ns":0,"title":"FUTURE
        Zed","revisions":[{"revid":24,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Chirper''''''
        is a messaging service."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_Zed&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_Zed","to":"FUTURE
        Zed"}],"pages":[{"pageid":15,"ns":0,"title":"FUTURE Zed","revisions":[{"revid":24,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Chirper''''''
        is a messaging service."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_bus_defeat&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_bus_defeat","to":"FUTURE
        bus defeat"}],"pages":[{"pageid":20,"ns":0,"title":"FUTURE bus defeat","revisions":[{"revid":29,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"Since
        July the bus crews have stayed away."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_factory&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_factory","to":"FUTURE
        factory"}],"pages":[{"pageid":21,"ns":0,"title":"FUTURE factory","revisions":[{"revid":30,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Mill''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_market&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_market","to":"FUTURE
        market"}],"pages":[{"pageid":29,"ns":0,"title":"FUTURE market","revisions":[{"revid":37,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Market''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_mill&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_mill","to":"FUTURE
        mill"}],"pages":[{"ns":0,"title":"FUTURE mill","missing":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_quay&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_quay","to":"FUTURE
        quay"}],"pages":[{"pageid":36,"ns":0,"title":"FUTURE quay"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_wreck&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_wreck","to":"FUTURE
        wreck"}],"pages":[{"pageid":22,"ns":0,"title":"FUTURE wreck","revisions":[{"revid":31,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Comet''''''
        is a ship."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Guarded&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|35","continue":"||"},"requestid":"2021-01-01","query":{"pages":[{"pageid":26,"ns":0,"title":"Guarded","revisions":[{"revid":43,"parentid":35,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Guarded''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=HB&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":6,"ns":0,"title":"HB","revisions":[{"revid":9,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Harbour Bank#Results]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Harbor_Bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Harbor_Bank","to":"Harbor
        Bank"}],"pages":[{"pageid":7,"ns":0,"title":"Harbor Bank"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Harbour+Bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|2","continue":"||"},"requestid":"2021-01-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"revid":3,"parentid":2,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Infobox
        company\n| name = Harbour Bank\n| assets = {{US$|12 billion}}\n}}\n''''''Harbour
        Bank'''''' is a lender in [[Port Town]], {{convert|5|km|mi}} from the sea.
        Its status is {{Status}}.\n\n== Results ==\n{|\n! Year !! Profit\n|-\n| 2019
        || 40 million\n|}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Harbour_Bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|2","continue":"||"},"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Harbour_Bank","to":"Harbour
        Bank"}],"pages":[{"pageid":2,"ns":0,"title":"Harbour Bank","revisions":[{"revid":3,"parentid":2,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Infobox
        company\n| name = Harbour Bank\n| assets = {{US$|12 billion}}\n}}\n''''''Harbour
        Bank'''''' is a lender in [[Port Town]], {{convert|5|km|mi}} from the sea.
        Its status is {{Status}}.\n\n== Results ==\n{|\n! Year !! Profit\n|-\n| 2019
        || 40 million\n|}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Lighthouse&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20201111111111|19","continue":"||"},"requestid":"2021-01-01","query":{"pages":[{"pageid":12,"ns":0,"title":"Lighthouse","revisions":[{"revid":20,"parentid":19,"timestamp":"2021-01-01T23:59:59Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Lighthouse''''''
        is lit."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Mill&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"ns":0,"title":"Mill","missing":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Never_written&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Never_written","to":"Never
        written"}],"pages":[{"ns":0,"title":"Never written","missing":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Old_name&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Old_name","to":"Old
        name"}],"pages":[{"pageid":31,"ns":0,"title":"Old name","revisions":[{"revid":42,"parentid":0,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Renamed early]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Pier_Fund&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Pier_Fund","to":"Pier
        Fund"}],"pages":[{"pageid":9,"ns":0,"title":"Pier Fund","revisions":[{"revid":14,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[Port Town]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Port+Town&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":5,"ns":0,"title":"Port
        Town","revisions":[{"revid":8,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Port
        Town'''''' is a town. The lender Harbour Bank has its office there."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Quay&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":24,"ns":0,"title":"Quay","revisions":[{"revid":33,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Quay''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Removed&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"ns":0,"title":"Removed","missing":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Renamed+early&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|34","continue":"||"},"requestid":"2021-01-01","query":{"pages":[{"pageid":25,"ns":0,"title":"Renamed
        early","revisions":[{"revid":41,"parentid":34,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Renamed
        early'''''' is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Special%3ARecentChanges&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"ns":-1,"title":"Special:RecentChanges","special":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Special%3ARedirect%2Fpage%2F2&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"ns":-1,"title":"Special:Redirect/page/2","special":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Stormy&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"pageid":27,"ns":0,"title":"Stormy","revisions":[{"revid":36,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Stormy''''''
        is a made-up subject."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Talk%3A&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"pages":[{"title":"Talk:","invalidreason":"The
        requested page title is empty or contains only the name of a namespace.","invalid":true}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Wishful_link&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"Wishful_link","to":"Wishful
        link"}],"pages":[{"pageid":17,"ns":0,"title":"Wishful link","revisions":[{"revid":26,"parentid":0,"timestamp":"2019-03-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[FUTURE Zed]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=harbour+Bank&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|2","continue":"||"},"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"harbour
        Bank","to":"Harbour Bank"}],"pages":[{"pageid":2,"ns":0,"title":"Harbour Bank","revisions":[{"revid":3,"parentid":2,"timestamp":"2020-06-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"{{Infobox
        company\n| name = Harbour Bank\n| assets = {{US$|12 billion}}\n}}\n''''''Harbour
        Bank'''''' is a lender in [[Port Town]], {{convert|5|km|mi}} from the sea.
        Its status is {{Status}}.\n\n== Results ==\n{|\n! Year !! Profit\n|-\n| 2019
        || 40 million\n|}"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2021-01-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=wikipedia%3AOther_wiki&format=json&formatversion=2&maxlag=5&requestid=2021-01-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2021-01-01","query":{"normalized":[{"fromencoded":false,"from":"wikipedia:Other_wiki","to":"wikipedia:Other
        wiki"}],"interwiki":[{"title":"wikipedia:Other wiki","iw":"wikipedia"}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2022-02-01T10%3A00%3A00Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Chirper&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2022-02-01","query":{"pages":[{"pageid":32,"ns":0,"title":"Chirper","revisions":[{"revid":45,"parentid":0,"timestamp":"2022-02-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"#REDIRECT
        [[FUTURE Zed]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2022-02-01T10%3A00%3A00Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE+Zed&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|24","continue":"||"},"requestid":"2022-02-01","query":{"pages":[{"pageid":15,"ns":0,"title":"FUTURE
        Zed","revisions":[{"revid":44,"parentid":24,"timestamp":"2022-02-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Chirper''''''
        is a messaging service."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2022-02-01T10%3A00%3A00Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=FUTURE_Zed&format=json&formatversion=2&maxlag=5&requestid=2022-02-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20190301100000|24","continue":"||"},"requestid":"2022-02-01","query":{"normalized":[{"fromencoded":false,"from":"FUTURE_Zed","to":"FUTURE
        Zed"}],"pages":[{"pageid":15,"ns":0,"title":"FUTURE Zed","revisions":[{"revid":44,"parentid":24,"timestamp":"2022-02-01T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Chirper''''''
        is a messaging service."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2024-06-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=2&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20200601100000|3","continue":"||"},"requestid":"2024-06-01","query":{"pages":[{"pageid":2,"ns":0,"title":"Harbour
        Bank","revisions":[{"revid":4,"parentid":3,"timestamp":"2023-03-10T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Harbour
        Bank'''''' was a lender until its FUTURE collapse. [[Category:Defunct banks]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2024-06-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&pageids=4&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"batchcomplete":true,"requestid":"2024-06-01","query":{"pages":[{"pageid":4,"ns":0,"title":"Collapse
        of Harbour Bank","revisions":[{"revid":7,"parentid":0,"timestamp":"2023-03-10T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"FUTURE
        collapse of the lender Harbour Bank."}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
- request:
    body: null
    headers: {}
    method: GET
    uri: http://127.0.0.1/api.php?action=query&prop=revisions&rvstart=2024-06-01T23%3A59%3A59Z&rvdir=older&rvlimit=1&rvprop=ids%7Ctimestamp%7Ccontent&rvslots=main&titles=Harbour_Bank&format=json&formatversion=2&maxlag=5&requestid=2024-06-01
  response:
    body:
      string: '{"continue":{"rvcontinue":"20200601100000|3","continue":"||"},"requestid":"2024-06-01","query":{"normalized":[{"fromencoded":false,"from":"Harbour_Bank","to":"Harbour
        Bank"}],"pages":[{"pageid":2,"ns":0,"title":"Harbour Bank","revisions":[{"revid":4,"parentid":3,"timestamp":"2023-03-10T10:00:00Z","slots":{"main":{"contentmodel":"wikitext","contentformat":"text/x-wiki","content":"''''''Harbour
        Bank'''''' was a lender until its FUTURE collapse. [[Category:Defunct banks]]"}}}]}]}}'
    headers: {}
    status:
      code: 200
      message: OK
version: 1
