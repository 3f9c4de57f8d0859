openapi: 3.0.3
info: {title: Clínica API, version: 1}
servers:
  - url: "{origin}/v1"
    variables: {origin: {default: ORIGIN}}
paths:
  /patients/{patientId}/visits:
    parameters:
      - {name: patientId, in: path, required: true, schema: {type: string}}
    get:
      operationId: listVisits
      parameters:
        - {name: tags, in: query, schema: {type: array, items: {type: string}}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: rooms, in: query, style: pipeDelimited, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object, properties: {paid: {type: boolean}}}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: X-Branch, in: header, schema: {type: string}}
        - {name: Authorization, in: header, required: true, schema: {type: string}}
        - {name: lang, in: cookie, schema: {type: string}}
      responses: {200: {description: The visits}}
    post:
      operationId: bookVisit
      requestBody: {$ref: "#/components/requestBodies/Visit"}
    delete: {operationId: cancelVisits}
  /notes:
    post:
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [text, tags], properties: {text: {type: string}, tags: {type: array, items: {type: string}}}}
    put:
      operationId: putNote
      requestBody: {required: true, content: {text/plain: {}}}
    patch:
      operationId: patchNote
      requestBody:
        content: {multipart/form-data: {schema: {required: [text], properties: {text: {type: string}}}}}
  /notes/remove:
    post: {operationId: removeNote}
  /ring/{room}/{bell}:
    get:
      operationId: ring
      parameters:
        - {name: room, in: path, style: matrix, schema: {type: integer}}
  /scans:
    post:
      operationId: uploadScan
      requestBody:
        content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}}}}
    put:
      operationId: elsewhere
      requestBody: {content: {application/json: {schema: {$ref: "common.yaml#/Scan"}}}}
    get:
      operationId: dangling
      parameters: [{$ref: "#/components/parameters/Gone"}]
components:
  requestBodies:
    Visit:
      required: true
      content:
        application/xml: {}
        application/json: {schema: {$ref: "#/components/schemas/Visit"}}
  schemas:
    Record:
      type: object
      required: [id, año]
      properties:
        id: {type: integer, readOnly: true}
        año: {type: integer, minimum: 2000, exclusiveMinimum: true}
    Visit:
      allOf:
        - $ref: "#/components/schemas/Record"
        - required: [kind, 名前, 住所, doctor, reason, options]
          properties:
            kind: {type: string, enum: [check-up, 2], nullable: true}
            名前: {type: string, pattern: "^(?!x)"}
            住所: {type: string}
            doctor: {$ref: "#/components/schemas/Doctor"}
            reason: {nullable: true, allOf: [{$ref: "#/components/schemas/Reason"}]}
            options: {type: object, properties: {urgent: {type: boolean}}}
            followUp: {$ref: "#/components/schemas/Visit"}
    Reason: {type: string, maxLength: 20}
    Doctor:
      type: object
      required: [name]
      properties:
        name: {type: string}
        deputy: {$ref: "#/components/schemas/Doctor"}
