import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import SecretMemory

extension Interface {
    static func attestation(_ keeper: StoreKeeper) -> Interface {
        let methods: AttestationMethods = AttestationMethods(keeper: keeper)
        return Interface(
            name: "io.keystored.Attestation",
            description: String(decoding: PackageResources.io_keystored_Attestation_varlink, as: UTF8.self),
            methods: [
                "GetEndorsement": methods.getEndorsement, "CertifyAttestationKey": methods.certifyAttestationKey,
                "AttestTPM": methods.attestTPM, "AttestX509": methods.attestX509,
            ])
    }
}

/// Turns each method of io.keystored.Attestation into a call of the core.
private struct AttestationMethods: Sendable {
    let keeper: StoreKeeper

    func getEndorsement(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (scope, request): (Scope, Request) = (try parameters.fields.required("scope"), parameters.plain)
        return { try keeper.custodian(for: request.caller).endorsement(in: scope, for: request).json }
    }

    func certifyAttestationKey(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let credential: AttestationKeyCredential = try AttestationKeyCredential(from: &parameters.fields)
        return { [request = parameters.plain] in
            try keeper.custodian(for: request.caller).certifyAttestationKey(credential, for: request)
            return JSON([:])
        }
    }

    func attestTPM(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, challenge, scope): (Alias, [UInt8], Scope) = try (
            parameters.alias(), parameters.challenge(), parameters.fields.required("scope")
        )
        let request: Request = try parameters.request(with: .pin, .reason)
        return {
            JSON([
                "attestationObject": Bytes(
                    try keeper.custodian(for: request.caller).attestTPM(
                        alias, challenge: challenge, in: scope, for: request))
            ])
        }
    }

    func attestX509(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, challenge, request): (Alias, [UInt8], Request) = try (
            parameters.alias(), parameters.challenge(), parameters.plain
        )
        return {
            JSON([
                "certificates": try keeper.custodian(for: request.caller).attestX509(
                    alias, challenge: challenge, for: request
                ).map(
                    Bytes.init)
            ])
        }
    }
}

extension Parameters {
    fileprivate mutating func challenge() throws -> [UInt8] {
        let challenge: [UInt8] = try bytes("challenge", limit: Limits.challenge).withUnsafeBytes { Array($0) }
        guard !challenge.isEmpty else { throw JSONError.field(path: "challenge", problem: "must not be empty") }
        return challenge
    }
}
