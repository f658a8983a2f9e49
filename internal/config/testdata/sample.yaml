services:
  calendar:
    url: https://external.example.gov/v1
    upstream: http://127.0.0.1:9001/api
    credential: {bearer: "secret:calendar-token"}
    placeholder_env: [CALENDAR_TOKEN]
    routes:
      - {match: "GET /calendars/{calendar}/events", scope: calendar.read}
      - match: POST /calendars/{calendar}/events
        scope: calendar.write
        fields: {attendee: "body.attendees[].email", notify: query.sendUpdates}
      - {match: "POST /pay", scope: calendar.pay, fields: {amount: body.amount, to: body.payee.id}}
      - {match: "POST /search", scope: calendar.search, fields: {in: query.in}}
      - {match: "POST /both", scope: calendar.both, fields: {q: query.name, b: body.name}}
      - {match: "POST /bulk", scope: calendar.bulk, fields: {id: "body[].id"}}
      - {match: "* /any", scope: calendar.any}
  vault:
    url: https://external.example.gov/v1/vault
    routes: [{match: "GET /", scope: vault.read}]
  files:
    url: https://files.example.com
    routes:
      - {match: "* /{path...}", scope: files.other}
      - {match: "GET /docs/{path...}", scope: files.docs}
      - {match: "GET /admin/users", scope: files.admin}
      - {match: "GET /admin/keys/", scope: files.admin}
      - {match: "GET /café", scope: files.admin}
      - {match: "DELETE /{path...}", scope: files.delete}
      - {match: "GET /users/me", scope: files.me}
      - {match: "GET /users/{id}", scope: files.user}
      - {match: "HEAD /users/{id}", scope: files.exists}
      - {match: "POST /ops/{op}", scope: files.op}
      - {match: "POST /ops/{op}:cancel", scope: files.cancel}
      - {match: "GET /compare/{base}...{head}", scope: files.compare}
  npm:
    url: https://registry.example.com
    routes:
      - {match: "GET /{package}", scope: npm.view}
      - {match: "GET /{package}/{version}", scope: npm.version}
      - {match: "GET /projects/{project}", scope: npm.project}
      - {match: "GET /projects/{project}/secrets", scope: npm.secrets}
profiles:
  reader: {allow: ["calendar.read:calendar=team"], budget: ["*=500"], ttl: 15m}
limits: {body: 2MiB}
