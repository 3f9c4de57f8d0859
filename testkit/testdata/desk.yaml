name: Front desk
model: {provider: scripted}
instructions: You move appointments.
tools:
  - name: rebook
    parameters: {type: object, properties: {day: {type: string}}, required: [day]}
    steps:
      - action: actions/network/http/request/send
        input: {method: POST, url: "https://crm.example/api/bookings", body: {day: {expr: args.day}}}
    output: {main: {expr: workflow.step(0).data.slot}}
