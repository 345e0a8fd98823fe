openapi: 3.0.3
info:
  title: Bibliothèque
  version: "1"
servers:
  - url: /v1
paths:
  /shelves/{code}:
    parameters:
      - name: code
        in: path
        required: true
        schema:
          type: string
    get:
      operationId: getShelf
      summary: Reads a shelf, or étagère
      parameters:
        - name: depth
          in: query
          schema:
            type: integer
            default: 1
      responses: &shelf
        200:
          description: The shelf
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Shelf"
    put:
      operationId: putShelf
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Shelf"
      responses: *shelf
    delete:
      responses:
        204:
          description: Gone
components:
  schemas:
    Shelf:
      type: object
      required: [id, code]
      properties:
        id:
          type: integer
          readOnly: true
        code:
          type: string
        shelves:
          type: array
          items:
            $ref: "#/components/schemas/Shelf"
    Unused:
      type: string
