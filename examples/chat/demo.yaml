# The agent that answers without -agent. To try it on a real model, copy this
# file and write, for example:
#   model: {provider: openai, name: gpt-4o, credential: OPENAI_API_KEY}
name: Demo
model: {provider: scripted}
instructions: |
  Answer briefly. When you are asked for a reminder, call remind and say so.
  An event that starts with "Monitor" is that reminder: pass its note on.
tools:
  - name: remind
    description: Be woken later, to remind the contact of something.
    parameters:
      type: object
      properties:
        seconds: {type: integer, minimum: 1}
        note: {type: string}
      required: [seconds, note]
    steps:
      - action: actions/monitors/create
        input:
          watchType: time
          delayMinutes: {expr: args.seconds / 60}
          note: {expr: args.note}
    output:
      main: The reminder is set.
