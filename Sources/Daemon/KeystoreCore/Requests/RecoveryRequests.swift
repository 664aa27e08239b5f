import KeystoreAPI
import KeystoreJSON
import SecretMemory

package struct NewCodeRequest: Request {
    let passcode: WeakSecret?

    package init(from fields: inout Fields) throws { passcode = try fields.optional("passcode") }
}

package struct FindKitRequest: Request {
    let code: RecoveryCode
    let heads: [KitHead]

    package init(from fields: inout Fields) throws {
        code = try fields.required("recoveryCode")
        heads = try fields.required("heads")
    }
}

package struct ExportRequest: Request {
    let head: KitHead
    let after: [UInt8]?
    /// Nil for the caller's own copies in this store.
    let setAside: (name: String, code: RecoveryCode)?

    package init(from fields: inout Fields) throws {
        head = try fields.required("head")
        after = try fields.optionalBytes("after", limit: 256)?.disclosed
        setAside =
            switch try (
                fields.optionalText("setAside", limit: 255), fields.optional("recoveryCode", as: RecoveryCode.self)
            ) {
            case (nil, nil): nil
            case (let name?, let code?): (name, code)
            case (_?, nil), (nil, _?):
                throw JSONError.field(path: "setAside", problem: "and recoveryCode must be given together")
            }
    }
}

package struct RestoreRequest: Request {
    let code: RecoveryCode
    let head: KitHead
    let lines: [String]
    /// Of the lines before these. `after` has it, and then whether a record in them has failed.
    let digest: [UInt8]?
    let hasFailed: Bool
    let isDryRun: Bool

    package init(from fields: inout Fields) throws {
        code = try fields.required("recoveryCode")
        head = try fields.required("head")
        lines = try fields.required("lines")
        let after = try fields.optionalBytes("after", limit: KitDigest.size + 1)?.disclosed
        digest = after?.dropLast()
        hasFailed = after?.last == 1
        isDryRun = try fields.optional("dryRun") ?? false
        guard lines.count <= Limits.kitLinesInPage else {
            throw KeystoreError.limitExceeded(what: "lines in one call", limit: Limits.kitLinesInPage)
        }
    }
}
