/// What a caller wants to do with a key or a secret.
package enum Operation: String, Sendable, CaseIterable {
    case sign, seal, unseal, agree, decrypt, attest, restrict, getSecret
}
