name: Recepción
model:
  provider: scripted
  credential: MODEL_KEY
instructions: |
  You look after orders.
  Be brief.
timeLimitSeconds: 60
tools:
  - name: cancel
    description: Cancel an order.
    parameters:
      type: object
      properties:
        id: {type: string}
      required: [id]
    steps:
      - action: actions/network/http/request/send
        input:
          method: POST
          url:
            expr: "'https://shop.example/orders/' + args.id"
          headers:
            X-Shop: north
          body:
            account: 9007199254740993
            phone: +34600111222
            by: {expr: contact.name}
    output:
      main: {expr: workflow.step(0).data}
