# A definition that uses most of what a schema can say, and a valid object of its kind.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.samples.test}
spec:
  group: samples.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wdg], categories: [shop]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}
    selectableFields: [{jsonPath: .spec.colour}]
    additionalPrinterColumns:
    - {name: Size, type: integer, format: int32, jsonPath: .spec.size}
    - {name: Port, type: string, priority: 1, jsonPath: '.spec.ports[?(@.name=="http")].number'}
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-validations: [{rule: "!self.metadata.name.startsWith('other')"}]
        properties:
          status: {type: object, properties: {size: {type: integer}, selector: {type: string}}}
          spec:
            type: object
            required: [size]
            x-kubernetes-validations:
            - {rule: "!has(self.limit) || self.size <= self.limit", message: size is over the limit, fieldPath: .size}
            - {rule: "!has(self.max__dash__wait) || self.max__dash__wait < duration('1h')", reason: FieldValueForbidden}
            properties:
              size: {type: integer, minimum: 1}
              limit: {type: integer, maximum: 100, multipleOf: 5}
              ratio: {type: number, minimum: 0, exclusiveMinimum: true}
              colour: {type: string, enum: [red, blue], default: red}
              code:
                type: string
                pattern: "^[a-z]+$"
                minLength: 2
                maxLength: 8
                x-kubernetes-validations: [{rule: self == oldSelf, messageExpression: "'was ' + oldSelf"}]
              max-wait: {type: string, format: duration}
              since: {type: string, format: date-time, nullable: true}
              target: {x-kubernetes-int-or-string: true}
              tags: {type: array, maxItems: 3, minItems: 1, x-kubernetes-list-type: set, items: {type: string}}
              weights: {type: object, maxProperties: 2, additionalProperties: {type: integer, minimum: 0}}
              extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
              inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
              source:
                type: object
                x-kubernetes-map-type: atomic
                properties: {file: {type: string}, url: {type: string}}
                oneOf: [{required: [file]}, {required: [url]}]
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  x-kubernetes-validations: [{rule: self.number != 0}]
                  properties: {name: {type: string}, number: {type: integer, default: 80}}
---
apiVersion: samples.test/v1
kind: Widget
metadata: {name: gear, labels: {a: b}}
spec:
  size: 2
  limit: 10
  ratio: 0.5
  colour: blue
  code: abc
  max-wait: 5m
  since: "2025-01-02T03:04:05Z"
  target: http
  tags: [a, b]
  weights: {a: 1}
  extra: {any: {thing: [1]}}
  inner: {apiVersion: v1, kind: Thing, metadata: {name: a}, data: 1}
  source: {file: a}
  ports: [{name: http}, {name: admin, number: 81}]
