import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    static let secrets: Interface = Interface(
        "io.keystored.Secrets", file: PackageResources.io_keystored_Secrets_varlink,
        [
            "SetSecret": Handler(SetSecretRequest.self) { request, context in
                JSON(["secret": try context.core().secretWriter.set(request, in: context.call)])
            },
            "GetSecret": Handler(GetSecretRequest.self) { request, context in
                let (secret, value) = try context.core().secrets.get(request, in: context.call)
                return JSON(["secret": secret, "value": value])
            },
            "DescribeSecret": Handler(SecretRequest.self) { request, context in
                JSON(["secret": try context.core().secrets.describe(request, in: context.call)])
            },
            "ListSecrets": Handler(ListSecretsRequest.self) { request, context in
                try context.core().secrets.list(request, in: context.call).json
            },
            "DeleteSecret": .withoutResult(SecretRequest.self) { request, context in
                try context.core().secrets.delete(request, in: context.call)
            },
        ])
}
