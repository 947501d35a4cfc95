# A schema with each keyword that OpenAPI v2 cannot carry, or that changes what is published beside it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shelves.published.test}
spec:
  group: published.test
  scope: Namespaced
  names: {plural: shelves, kind: Shelf}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.count, statusReplicasPath: .status.count}}
    selectableFields: [{jsonPath: .spec.size}]
    schema:
      openAPIV3Schema:
        type: object
        description: Holds things.
        required: [spec]
        properties:
          metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
          status: {type: object, properties: {count: {type: integer}}}
          spec:
            type: object
            required: [size, maybe, defaulted]
            x-kubernetes-validations: [{rule: self.size != 'X', message: not X}]
            oneOf: [{required: [size]}, {required: [count]}]
            properties:
              size: {type: string, enum: [S, L], title: Size, example: S, externalDocs: {url: "https://docs.test"}}
              count: {type: integer, format: int32, minimum: 0, maximum: 9, exclusiveMaximum: true, multipleOf: 1}
              ratio: {type: number, minimum: -0.5, allOf: [{maximum: 3}], not: {enum: [2]}}
              odd: {type: string, format: colour, pattern: "^a", minLength: 1}
              defaulted: {type: object, default: {a: "é: [1]"}, properties: {a: {type: string, default: "no"}}}
              maybe: {type: object, nullable: true, required: [a], properties: {a: {type: string}}}
              maybeList: {type: array, nullable: true, items: {type: string}}
              maybeValues: {type: object, required: [a], additionalProperties: {type: string, nullable: true}}
              anyValues: {type: object, additionalProperties: true}
              port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              barePort: {x-kubernetes-int-or-string: true}
              open: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: string}}}
              openList: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: string}}
              anything: {x-kubernetes-preserve-unknown-fields: true}
              inner: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: string}}}
              openInner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
              keyed:
                type: array
                maxItems: 4
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, x-kubernetes-map-type: atomic, required: [name], properties: {name: {type: string}}}
  - name: v2
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        description: Holds anything.
        x-kubernetes-preserve-unknown-fields: true
        properties: {spec: {type: object}}
  - name: v3
    served: false
    storage: false
    schema: {openAPIV3Schema: {type: object}}
