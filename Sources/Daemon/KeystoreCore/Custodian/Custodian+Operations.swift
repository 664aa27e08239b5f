import Cryptography
import KeystoreAPI
import SecretMemory

/// What can be done with a key.
extension Custodian {
    package func sign(_ input: SigningInput, with alias: Alias, for request: Request) throws -> [UInt8] {
        let key: KeyRecord = try find(alias, to: .sign, for: request)
        return try use(key, to: .sign, for: request, input.prepare(for: key.facts))
    }

    package func seal(_ plaintext: SecretBytes, context: [UInt8], with alias: Alias, for request: Request) throws
        -> [UInt8]
    {
        let key: KeyRecord = try find(alias, to: .seal, for: request)
        // Anyone with the public key could do this, so a gate would protect nothing.
        if let publicKey = key.facts.publicKey { return try Sealing.seal(plaintext, to: publicKey, context: context) }
        return try use(key, to: .seal, for: request, Sealing.prepareToSeal(plaintext, context: context))
    }

    package func unseal(_ sealed: SecretBytes, context: [UInt8], with alias: Alias, for request: Request) throws
        -> SecretBytes
    {
        let key: KeyRecord = try find(alias, to: .unseal, for: request)
        return try use(
            key, to: .unseal, for: request, Sealing.prepareToUnseal(sealed, context: context, for: key.facts))
    }

    package func agree(_ peerPublicKey: [UInt8], with alias: Alias, for request: Request) throws -> SecretBytes {
        let key: KeyRecord = try find(alias, to: .agree, for: request)
        guard let peer = try? PublicKey(der: peerPublicKey) else {
            throw KeystoreError.invalidParameter(
                parameter: "peerPublicKey", reason: "must be the DER SubjectPublicKeyInfo of a point on P-256")
        }
        return try use(key, to: .agree, for: request) { key, turn in try key.agree(with: peer, turn) }
    }
}
