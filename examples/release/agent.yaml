name: Front desk
model: {provider: scripted, name: demo}
instructions: You take cancellations for a dental clinic.
tools:
  - name: register
    description: Record a cancellation.
    parameters: {type: object, properties: {reason: {type: string}}, required: [reason]}
    steps:
      - action: actions/network/http/request/send
        credential: crm-2026
        input:
          method: POST
          url: CRM/v1/cancellations
          body: {reason: {expr: args.reason}}
    output: {main: {expr: workflow.step(0).data.ticket}}
tests:
  - name: passes the reason on
    mocks:
      - action: actions/network/http/request/send
        output: {status: 201, data: {ticket: T-0}}
    turns:
      - user: Please cancel, I have the flu
        expect:
          reply_match: [T-0]
          effects: [{action: actions/network/http/request/send, max: 1, match: [flu]}]
