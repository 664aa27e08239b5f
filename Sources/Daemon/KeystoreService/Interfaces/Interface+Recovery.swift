import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    static let recovery: Interface = Interface(
        "io.keystored.Recovery", file: PackageResources.io_keystored_Recovery_varlink,
        [
            "GetRecoveryState": Handler(EmptyRequest.self) { _, context in
                try context.core().kits.state(in: context.call).json
            },
            "NewCode": Handler(NewCodeRequest.self) { request, context in
                JSON(["recoveryCode": try context.core().passcodes.newCode(request, in: context.call)])
            },
            "Export": Handler(ExportRequest.self) { request, context in
                try context.core().kits.export(request, in: context.call).json
            },
            "FindKit": Handler(FindKitRequest.self) { request, context in
                try context.core().kits.find(request, in: context.call).json
            },
            "Restore": Handler(RestoreRequest.self) { request, context in
                try context.core().restorer.restore(request, in: context.call).json
            },
        ])
}
