import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    static let keys: Interface = Interface(
        "io.keystored.Keys", file: PackageResources.io_keystored_Keys_varlink,
        [
            "Sign": Handler(SignRequest.self) { request, context in
                JSON(["signature": Bytes(try context.core().operations.sign(request, in: context.call))])
            },
            "SignAtOnce": Handler(SignRequest.self) { request, context in
                JSON(["signature": try context.core().operations.signAtOnce(request, in: context.call).map(Bytes.init)])
            },
            "Seal": Handler(SealRequest.self) { request, context in
                JSON(["sealed": Bytes(try context.core().operations.seal(request, in: context.call))])
            },
            "Unseal": Handler(UnsealRequest.self) { request, context in
                JSON(["plaintext": try context.core().operations.unseal(request, in: context.call)])
            },
            "Agree": Handler(AgreeRequest.self) { request, context in
                JSON(["secret": try context.core().operations.agree(request, in: context.call)])
            },
            "Decrypt": Handler(DecryptRequest.self) { request, context in
                JSON(["plaintext": try context.core().operations.decrypt(request, in: context.call)])
            },

            "CreateKey": Handler(CreateKeyRequest.self) { request, context in
                JSON(["key": try context.core().keys.create(request, in: context.call)])
            },
            "ImportKey": Handler(ImportKeyRequest.self) { request, context in
                JSON(["key": try context.core().keys.import(request, in: context.call)])
            },
            "GetKey": Handler(GetKeyRequest.self) { request, context in
                JSON(["key": try context.core().keys.key(request, in: context.call)])
            },
            "ListKeys": Handler(ListKeysRequest.self) { request, context in
                try context.core().keys.list(request, in: context.call).json
            },
            "DeleteKey": .withoutResult(DeleteKeyRequest.self) { request, context in
                try context.core().keys.delete(request, in: context.call)
            },
            "WatchKeys": .withoutResult(WatchKeysRequest.self) { request, context in
                let stream = try context.stream()
                try context.core().keys.watch(request, in: context.call) { news in
                    try stream.send(JSON([:]))
                    try stream.relay(news, as: \.json)
                }
            },
            "GetKeysStamp": Handler(EmptyRequest.self) { _, context in
                JSON(["stamp": try context.core().keys.stamp(in: context.call)])
            },
            "RenameKey": Handler(RenameKeyRequest.self) { request, context in
                JSON(["key": try context.core().keys.rename(request, in: context.call)])
            },
            "RestrictKey": Handler(RestrictKeyRequest.self) { request, context in
                JSON(["key": try context.core().restrictor.restrict(request, in: context.call)])
            },
            "SetAttributes": Handler(SetAttributesRequest.self) { request, context in
                JSON(["key": try context.core().keys.setAttributes(request, in: context.call)])
            },
            "UpdateAttributes": Handler(UpdateAttributesRequest.self) { request, context in
                JSON(["key": try context.core().keys.updateAttributes(request, in: context.call)])
            },
            "SetCertificates": .withoutResult(SetCertificatesRequest.self) { request, context in
                try context.core().keys.setCertificates(request, in: context.call)
            },

            "BeginLease": Handler(BeginLeaseRequest.self) { request, context in
                JSON(["nonce": try context.core().leases.begin(request, in: context.call)])
            },
            "RenewLease": Handler(RenewLeaseRequest.self) { request, context in
                JSON(["secondsLeft": try context.core().leases.renew(request, in: context.call)])
            },

            "Purge": Handler(PurgeRequest.self) { request, context in
                JSON(["found": try context.core().administration.purge(request, in: context.call)])
            },
            "Adopt": .withoutResult(AdoptRequest.self) { request, context in
                try context.core().administration.adopt(request, in: context.call)
            },
            "GetStatus": Handler(EmptyRequest.self) { _, context in
                context.stores.status(for: context.call.caller).json
            },
            "ExamineTPM": Handler(EmptyRequest.self) { _, context in
                JSON(["checks": try context.stores.examineTPM(in: context.call)])
            },
            "Reset": .withoutResult(EmptyRequest.self) { _, context in
                try context.stores.reset(for: context.call.caller)
            },
            "Backup": .withoutResult(EmptyRequest.self) { _, context in
                let stream = try context.stream()
                try context.stores.withSnapshot(for: context.call.caller) { files in
                    try stream.send(JSON(["files": files]))
                    try stream.awaitHangUp()
                }
            },
        ])
}
