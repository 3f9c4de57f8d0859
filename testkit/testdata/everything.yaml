- name: uses every field
  description: Never run; it keeps the parser and the schema in step.
  repeat: 2
  clock: 2027-03-07T09:30:00+01:00
  channel: web_chat
  contact: {name: Ada, phone: "+34600000001", email: ada@example.com, attributes: {plan: family}}
  monitors: live
  documents:
    - {type: orders, id: "7", data: {state: packed}}
  mocks:
    - {action: a, tool: t, when: {expr: "input.method == 'POST'"}, output: {status: 201}}
    - {action: a, when: "args.day == 'Tue'", error: refused}
    - {action: a, timeout: true}
    - {action: a, sequence: [{output: null}, {error: refused}, {timeout: true}]}
  turns:
    - user: hi
      expect:
        replies: {min: 1, max: 2}
        reply_match: ['(?i)\bhello\b']
        reply_not_match: [sorry]
        tools_required: [t, {name: t, args: {day: ^Tue}}]
        tools_forbidden: [u, {name: t, args: {day: ^Sun}}]
        tools_order: [t, u]
        menu: true
        paused: false
        lost: false
        effects:
          - {action: a, tool: t, min: 1, max: 2, match: [x], each_match: [y], not_match: [z]}
        assert: [{expr: tokens > 0}, "replies.size() == 1"]
        judge: The reply is polite.
      expect_soft: {assert: "!paused", judge: [The reply is short.]}
    - user: [one, two]
    - tap: Tuesday
    - human: I will take this.
    - wait: 1h30m
    - document: {type: orders, id: "7", deleted: true}
