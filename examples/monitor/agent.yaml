name: Shop assistant
model: {provider: scripted}
instructions: You help the customers of a kitchen shop.

tools:
  - name: remind
    description: Remind the customer of something later.
    parameters:
      type: object
      properties: {minutes: {type: number}, about: {type: string}}
      required: [minutes, about]
    steps:
      - action: actions/monitors/create
        input:
          watchType: time
          delayMinutes: {expr: args.minutes}
          note: {expr: "'Remind the customer: ' + args.about"}

  - name: transcribe
    description: Transcribe the customer's voice note. It takes a few minutes.
    steps:
      - action: actions/documents/create
        input: {itemType: "ct:transcriptions", data: {status: queued}}
      - action: actions/monitors/create
        input:
          watchType: dynadata_doc
          itemType: "ct:transcriptions"
          itemId: {expr: workflow.step(0).itemId}
          condition: {expr: "maps.get(doc, 'status', '') == 'done'"}
          note: Pass the transcript on.

  - name: price_alert
    description: Tell the customer once a product costs less than a limit.
    parameters:
      type: object
      properties: {product: {type: string}, limit: {type: number}}
      required: [product, limit]
    steps:
      # A condition is fixed text, so what varies goes in through toolArgs.
      - action: actions/monitors/create
        input:
          watchType: agent_tool
          toolName: price
          toolArgs: {product: {expr: args.product}, limit: {expr: args.limit}}
          condition: {expr: "steps[0].ok && data.price < data.limit"}
          intervalMinutes: 15
          note: Say that the price has dropped.

  - name: price
    hidden: true
    parameters:
      type: object
      properties: {product: {type: string}, limit: {type: number}}
      required: [product, limit]
    steps:
      - action: actions/network/http/request/send
        input:
          method: GET
          url: {expr: "'SHOP_URL/prices/' + args.product"}
    output:
      main:
        price: {expr: workflow.step(0).data.price}
        limit: {expr: args.limit}
