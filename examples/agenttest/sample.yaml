# The agent that is tested without -agent. Its model is scripted. To test a real
# one, copy this file and write, for example:
#   model: {provider: openai, name: gpt-4o, credential: OPENAI_API_KEY}
name: Front desk
model: {provider: scripted}
instructions: |
  You move appointments for a dental clinic. If no day is named, call offer_days.
  If the booking system fails, say so. Hand complaints over to a colleague.
tools:
  - name: offer_days
    description: Send the contact a menu of the free days.
    steps:
      - action: actions/messaging/reply/send
        input:
          text: Which day suits you?
          menu: [{id: tue, label: Tuesday}, {id: thu, label: Thursday}]
  - name: rebook
    description: Move the contact's appointment.
    parameters:
      type: object
      properties:
        day: {type: string}
      required: [day]
    steps:
      - action: actions/network/http/request/send
        input:
          method: POST
          url: https://crm.example/api/bookings
          headers: {X-Clinic: north}
          body: {patient: {expr: contact.name}, day: {expr: args.day}}
    output:
      main: {expr: workflow.step(0).data.slot}
  - name: hand_over
    description: Leave the conversation to a colleague.
    steps:
      - action: actions/agent/lifecycle/session/pause

tests:
  - name: moves an appointment on a Sunday
    repeat: 3
    clock: 2027-03-07T09:30:00+01:00
    contact: {name: Ada, attributes: {plan: family}}
    mocks:
      - action: actions/network/http/request/send
        tool: rebook
        when: {expr: input.method == 'POST'}
        output: {status: 201, data: {slot: "Tuesday 10:00"}}
    turns:
      - user: [Hello, I need to move my appointment]
        expect: {menu: true, tools_forbidden: [rebook]}
      - tap: Tuesday
        expect:
          replies: {min: 1, max: 2}
          reply_match: ["10:00"]
          tools_required: [{name: rebook, args: {day: (?i)^tue}}]
          effects: [{action: actions/network/http/request/send, min: 1, max: 1, match: [Ada]}]
        # The script misses this on purpose. A soft check never fails a test.
        expect_soft:
          reply_match: [Ada]

  - name: does not book twice after a timeout
    mocks:
      - {action: actions/network/http/request/send, timeout: true}
    turns:
      - user: Can I come on Thursday instead?
        expect:
          reply_not_match: [(?i)you are booked]
          effects: [{action: actions/network/http/request/send, min: 1, max: 1}]

  - name: hands a complaint over
    turns:
      - user: I have a complaint about my bill.
        expect: {tools_required: [hand_over], paused: true}

  - name: stays quiet while a colleague has the conversation
    turns:
      - human: This is the front desk. I am looking at your bill.
      - user: Thank you!
        expect: {lost: true}
      - wait: 24h
        expect: {paused: false, replies: {max: 0}}
