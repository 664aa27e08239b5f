/// What a caller wants to do with a key.
package enum Operation: String, Sendable, CaseIterable {
    case sign, seal, unseal, agree, attest, restrict, getSecret
}
