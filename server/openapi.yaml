openapi: 3.1.0
info:
  title: Belay
  version: "1"
  description: >-
    Sessions of an agent, their turns, events, approvals and artifacts. The tenant, user and role come from the
    token. A user reaches their own sessions, and others' only by a grant: the rest are a 404, and in no list.
    Later releases add fields, event types and error codes, so skip those that you do not know.
servers:
  - url: .
security:
  - token: []

paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the server takes work. It is a 503 while the server drains.
      security: []
      responses:
        "200":
          description: It does.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        default: &error {$ref: "#/components/responses/Error"}
  /openapi.json:
    get:
      operationId: describe
      summary: This document
      security: []
      responses:
        "200": {description: The document., content: {application/json: {schema: {type: object}}}}
        default: *error
  /v1/me:
    get:
      operationId: me
      summary: Whom the token stands for
      responses:
        "200": {description: The caller., content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}}
        default: *error

  /v1/sessions:
    get:
      operationId: listSessions
      summary: The sessions that the caller reaches, newest first
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - {name: user, in: query, schema: &string {type: string}}
        - {name: parent, in: query, description: List this session's children. Without it no child is listed., schema: *string}
        - &limit {$ref: "#/components/parameters/limit"}
        - &cursor {$ref: "#/components/parameters/cursor"}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  next: &next {type: string, description: The cursor of the next page. The last page has none.}
        default: *error
  /v1/sessions/{id}:
    parameters: [&id {$ref: "#/components/parameters/id"}]
    get:
      operationId: getSession
      summary: One session
      responses:
        "200": {description: The session., content: &session {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
        default: *error
    delete:
      operationId: deleteSession
      summary: Delete a session that is not running, with its children and its files
      responses:
        "204": &done {description: Done.}
        default: *error
  /v1/sessions/{id}/fork:
    parameters: [*id]
    post:
      operationId: fork
      summary: Copy a session. The copy runs no pending call, and inherits no approval.
      parameters: [&key {$ref: "#/components/parameters/key"}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                id: {type: string, description: The id of the copy. It is made up if absent.}
      responses:
        "201": {description: The copy., content: *session}
        default: *error
  /v1/sessions/{id}/diff:
    parameters: [*id]
    get:
      operationId: diff
      summary: What a session has changed in its workspace, or what a merge of its branch would bring
      responses:
        "200":
          description: A patch for git apply, with secrets masked, and what it lacks.
          content:
            application/json:
              schema:
                type: object
                required: [patch]
                properties:
                  patch: {type: string}
                  missing: {type: array, items: {type: string}}
        default: *error
  /v1/sessions/{id}/merge:
    parameters: [*id]
    post:
      operationId: merge
      summary: Merge a session's branch into the workspace. A conflict is a 409, and changes nothing.
      responses:
        "200":
          description: What was merged.
          content:
            application/json:
              schema:
                type: object
                required: [summary]
                properties:
                  summary: {type: string}
                  written: {type: array, items: {type: string}}
                  removed: {type: array, items: {type: string}}
        default: *error

  /v1/sessions/{id}/turns:
    parameters: [*id]
    post:
      operationId: send
      summary: Start a turn, and make the session if it is new
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Input"}}}
      responses:
        "202":
          description: The prompt is stored, and the run goes on whatever becomes of the client.
          content: &started {application/json: {schema: {$ref: "#/components/schemas/Started"}}}
        default: *error
  /v1/sessions/{id}/resume:
    parameters: [*id]
    post:
      operationId: resume
      summary: Go on with the last turn after an interrupt or a failure
      parameters: [*key]
      responses:
        "202": {description: The turn goes on., content: *started}
        default: *error
  /v1/sessions/{id}/interrupt:
    parameters: [*id]
    post:
      operationId: interrupt
      summary: Ask the run to stop. Its run_finished event says when it has.
      description: A turn that has ended stays as it is. Calls that wait for approval still do, and settling them takes the turn up again.
      responses:
        "204": *done
        default: *error
  /v1/sessions/{id}/steer:
    parameters: [*id]
    post:
      operationId: steer
      summary: Queue a message for the turn in progress
      parameters: [*key]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [text], properties: {text: *string}}
      responses:
        "204": *done
        default: *error
  /v1/sessions/{id}/events:
    parameters: [*id]
    get:
      operationId: events
      summary: A page of stored events, or a stream of them for a client that accepts text/event-stream
      parameters:
        - {name: after, in: query, description: "Only events whose seq is above this, which is 0 or that of an event.", schema: &count {type: integer, minimum: 0}}
        - {name: Last-Event-ID, in: header, description: Takes the place of after., schema: *count}
        - *limit
        - *cursor
      responses:
        "200":
          description: A page ends early after 4 MiB. A stream stays open, through later turns too.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  next: *next
            text/event-stream:
              schema: {type: string, description: Each message's data is an Event. A stored event has its seq as its id.}
        default: *error

  /v1/approvals:
    get:
      operationId: listAllApprovals
      summary: The calls that wait in the sessions that the caller reaches, the newest session's first
      description: A session's calls stay together, so a page can be longer than limit. It can also be short or empty, and not the last.
      parameters: [*limit, *cursor]
      responses:
        "200": &approvals
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Approval"}}
                  next: *next
        default: *error
  /v1/sessions/{id}/approvals:
    parameters: [*id]
    get:
      operationId: listApprovals
      summary: The calls that wait in a session or its children, all on one page
      responses:
        "200": *approvals
        default: *error
    post:
      operationId: settle
      summary: Approve or deny a call, once. The run then goes on.
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
      responses:
        "204": *done
        default: *error

  /v1/sessions/{id}/artifacts:
    parameters: [*id]
    get:
      operationId: listArtifacts
      summary: The files that the session's tools have kept, oldest first
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Artifact"}}
                  next: *next
        default: *error
  /v1/sessions/{id}/artifacts/{sha256}:
    parameters:
      - *id
      - {name: sha256, in: path, required: true, schema: *string}
    get:
      operationId: download
      summary: The bytes of an artifact, an attachment or the whole of a cut result
      responses:
        "200":
          description: The bytes, always as a download.
          content: &bytes {application/octet-stream: {}, image/png: {}, image/jpeg: {}, image/gif: {}, image/webp: {}}
        "206": {description: The part that a Range header asked for., content: *bytes}
        "304": {description: "If-None-Match has its ETag, which is its hash."}
        "416": {description: The range is outside it., content: {text/plain: {}}}
        default: *error

  /v1/skills:
    get:
      operationId: listSkills
      summary: The tenant's skills, by name
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Skill"}}
                  next: *next
        default: *error
  /v1/skills/{name}:
    parameters: [{name: name, in: path, required: true, schema: *string}]
    get:
      operationId: getSkill
      summary: One skill, with its body
      responses:
        "200": {description: The skill., content: {application/json: {schema: {$ref: "#/components/schemas/Skill"}}}}
        default: *error

  /v1/chat/completions:
    post:
      operationId: complete
      summary: One turn in a new session, as OpenAI's Chat Completions
      parameters:
        - name: Idempotency-Key
          in: header
          description: The same key and body get the same turn, which then outlives its client.
          schema: *string
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}}
      responses:
        "200":
          description: The answer.
          headers:
            Belay-Session: {description: The id of the session., schema: *string}
          content:
            application/json: {schema: {$ref: "#/components/schemas/ChatCompletion"}}
            text/event-stream:
              schema: {type: string, description: "OpenAI's chunks. The last message is [DONE], or an Error."}
        default: *error
  /v1/models:
    get:
      operationId: listModels
      summary: The agent, as the one model of OpenAI's list
      responses:
        "200":
          description: The list.
          content:
            application/json:
              schema:
                type: object
                required: [object, data]
                properties:
                  object: {const: list}
                  data: {type: array, items: {$ref: "#/components/schemas/Model"}}
        default: *error
  /v1/models/{model}:
    parameters: [{name: model, in: path, required: true, schema: *string}]
    get:
      operationId: getModel
      summary: The agent, as a model
      responses:
        "200": {description: The model., content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
        default: *error

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, description: One line of at most 256 bytes., schema: *string}
    key:
      name: Idempotency-Key
      in: header
      description: A request that is repeated under its key happens once, and is answered as the first was.
      schema: {type: string, maxLength: 256}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    cursor: {name: cursor, in: query, description: The next of the page before., schema: *string}
  responses:
    Error:
      description: A refusal or a failure.
      headers:
        Retry-After: {description: "Seconds to wait, where the same request can then succeed.", schema: *count}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code:
              type: string
              description: >-
                invalid_request, content_filtered (400); unauthorized (401); forbidden (403); not_found (404);
                method_not_allowed (405); busy, waiting, settled, idle, child, key_reused (409); too_large (413);
                rate_limited, too_many_runs, too_many_streams (429); internal (500); draining, unavailable (503).
                A chat completion whose run fails has that run's error_code.
            message: *string
            type: {type: string, description: Only on OpenAI's routes.}
            param: {type: "null", description: Only on OpenAI's routes.}
    Me:
      type: object
      required: [tenant, user, role, model]
      properties: {tenant: *string, user: *string, role: *string, model: *string}
    Status:
      type: string
      enum: [success, failed, waiting, interrupted, unfinished]
    Session:
      type: object
      required: [session, claimed, created, updated, events]
      properties:
        session: {type: string, description: The id.}
        tenant: *string
        user: *string
        parent: {type: string, description: The session whose tool call made this one. A child can only be read.}
        title: *string
        status: {$ref: "#/components/schemas/Status"}
        claimed: {type: boolean, description: A live process is running it.}
        created: &time {type: string, format: date-time}
        updated: *time
        events: {type: integer, description: The seq of the last event.}
    Input:
      type: object
      additionalProperties: false
      properties:
        text: {type: string, description: "The prompt, of 8 MiB at most. It is needed unless there are attachments."}
        attachments:
          type: array
          maxItems: 32
          items:
            type: object
            additionalProperties: false
            required: [data]
            properties:
              name: *string
              data: {type: string, contentEncoding: base64, description: "A PNG, JPEG, GIF, WebP, PDF or text file of 20 MiB at most."}
        branch: {type: boolean, description: "In a session's first turn, gives it a private copy of the workspace for all of its turns."}
        language: {type: string, description: "The language of the reply, such as French."}
        schema: {type: object, description: "A JSON Schema that the answer must fit, of 1 MiB at most."}
        check:
          type: object
          description: A tool call that must end ok for the turn to succeed. It is made after each answer, under the caller's policy.
          additionalProperties: false
          required: [tool]
          properties:
            tool: *string
            args: {type: object}
            tries: {type: integer, minimum: 0, description: "How many failed checks end the turn: 3 by default."}
    Started:
      type: object
      required: [session, turn, after]
      properties:
        session: *string
        turn: *string
        after: {type: integer, description: Read the events after this seq to see the whole run.}
        repeated: {type: boolean, description: No new turn was made.}
    Event:
      type: object
      description: Each type has fields of its own besides these. The manual's page on events lists them.
      required: [type, session]
      additionalProperties: true
      properties:
        type: *string
        session: *string
        tenant: *string
        turn: *string
        seq: {type: integer, minimum: 1, description: Counts stored events with no gaps. A delta has none.}
        time: *time
    Approval:
      type: object
      required: [session, call_id, tool, args, reason, digest]
      properties:
        tenant: *string
        session: {type: string, description: Where to settle it.}
        call_id: *string
        tool: *string
        args: {type: object}
        reason: *string
        preview: {type: string, description: "The tool's own account of the call, such as a diff."}
        digest: *string
        expires: *time
        explicit: {type: boolean, description: "It needs a person's own decision, and `always` does not apply."}
        child: {type: string, description: The child session that made the call.}
    Decision:
      type: object
      additionalProperties: false
      required: [call_id, approved]
      properties:
        call_id: *string
        digest: {type: string, description: "That of the approval which was shown, in case the call has changed since."}
        approved: &boolean {type: boolean}
        always: {type: boolean, description: Approve the tool for the rest of the session.}
        reason: {type: string, description: Goes to the model with a denial.}
    Artifact:
      type: object
      required: [size, sha256, call_id, tool, seq, time]
      properties: {path: *string, size: *count, sha256: *string, call_id: *string, tool: *string, seq: *count, time: *time}
    Skill:
      type: object
      required: [name, description]
      properties:
        name: *string
        description: *string
        version: *string
        tags: {type: array, items: *string}
        hidden: {type: boolean, description: The model is not offered it.}
        body: {type: string, description: Not in a list.}
    Model:
      type: object
      required: [id, object, created, owned_by]
      properties: {id: *string, object: {const: model}, created: *count, owned_by: *string}
    ChatRequest:
      type: object
      description: OpenAI's request. Fields other than these are ignored, model and tools among them.
      required: [messages]
      properties:
        messages:
          type: array
          maxItems: 10000
          items:
            type: object
            required: [role]
            properties:
              role: {enum: [system, developer, user, assistant, tool, function]}
              content: {type: [string, array, object, "null"], description: "Text, or parts of type text, image_url and file, with their bytes in data URLs."}
        stream: *boolean
        stream_options: {type: object, properties: {include_usage: *boolean}}
        response_format:
          type: object
          properties:
            type: {enum: [text, json_object, json_schema]}
            json_schema: {type: object, properties: {schema: {type: object}}}
        "n": {const: 1}
        tool_choice: {enum: [auto, none]}
    ChatCompletion:
      type: object
      required: [id, object, created, model, choices, usage]
      properties:
        id: {type: string, description: Also the id of the session.}
        object: {const: chat.completion}
        created: *count
        model: *string
        choices:
          type: array
          items:
            type: object
            required: [index, message, finish_reason]
            properties:
              index: *count
              message: {type: object, properties: {role: {const: assistant}, content: *string, refusal: {type: "null"}}}
              logprobs: {type: "null"}
              finish_reason: {const: stop}
        usage:
          type: object
          description: Covers every round of the turn.
          properties:
            prompt_tokens: *count
            completion_tokens: *count
            total_tokens: *count
            prompt_tokens_details: {type: object, properties: {cached_tokens: *count}}
            completion_tokens_details: {type: object, properties: {reasoning_tokens: *count}}
