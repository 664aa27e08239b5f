import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    static let attestation: Interface = Interface(
        "io.keystored.Attestation", file: PackageResources.io_keystored_Attestation_varlink,
        [
            "GetEndorsement": Handler(GetEndorsementRequest.self) { request, context in
                try context.core().attester.endorsement(request, in: context.call).json
            },
            "GetMachineId": Handler(EmptyRequest.self) { _, context in
                JSON(["id": try context.core().attester.machineID(in: context.call)])
            },
            "CertifyAttestationKey": .withoutResult(CertifyAttestationKeyRequest.self) { request, context in
                try context.core().attester.certifyAttestationKey(request, in: context.call)
            },
            "AttestTPM": Handler(AttestTPMRequest.self) { request, context in
                JSON(["attestationObject": Bytes(try context.core().attester.attestTPM(request, in: context.call))])
            },
            "AttestX509": Handler(AttestX509Request.self) { request, context in
                JSON(["certificates": try context.core().attester.attestX509(request, in: context.call).map(Bytes.init)]
                )
            },
        ])
}
