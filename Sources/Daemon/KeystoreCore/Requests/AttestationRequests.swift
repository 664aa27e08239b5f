import KeystoreAPI
import KeystoreJSON
import SecretMemory

package struct GetEndorsementRequest: Request {
    let scope: Scope

    package init(from fields: inout Fields) throws { scope = try fields.required("scope") }
}

package struct CertifyAttestationKeyRequest: Request {
    let answer: AttestationKeyCredential

    package init(from fields: inout Fields) throws { answer = try AttestationKeyCredential(from: &fields) }
}

package struct AttestTPMRequest: Request {
    let key: KeyUse
    let challenge: [UInt8]
    let scope: Scope

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        challenge = try fields.challenge()
        scope = try fields.required("scope")
    }
}

package struct AttestX509Request: Request {
    let key: KeyUse
    let challenge: [UInt8]

    package init(from fields: inout Fields) throws {
        key = try KeyUse(alias: fields.required("alias"), keyID: fields.optional("id"))
        challenge = try fields.challenge()
    }
}

extension Fields {
    fileprivate mutating func challenge() throws -> [UInt8] {
        let challenge = try bytes("challenge", limit: Limits.challenge).disclosed
        guard !challenge.isEmpty else { throw JSONError.field(path: "challenge", problem: "must not be empty") }
        return challenge
    }
}
