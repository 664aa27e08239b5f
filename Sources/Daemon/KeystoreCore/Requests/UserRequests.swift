import KeystoreAPI
import KeystoreJSON

/// For a method whose only parameter is the user.
package struct UserRequest: Request {
    let owner: Owner?

    package init(from fields: inout Fields) throws { owner = try fields.user() }
}

package struct UnlockRequest: Request {
    let passcode: WeakSecret?
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        passcode = try fields.optional("passcode")
        owner = try fields.user()
    }
}

package struct SetPasscodeRequest: Request {
    enum Proof: Sendable {
        case passcode(WeakSecret)
        case recoveryCode(RecoveryCode)
    }

    /// Nil for a first passcode.
    let proof: Proof?
    let new: NewPasscode
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        let current = try fields.optional("current", as: WeakSecret.self)
        proof =
            switch (current, try fields.optional("recoveryCode", as: RecoveryCode.self)) {
            case (nil, nil): nil
            case (let current?, nil): .passcode(current)
            case (nil, let code?): .recoveryCode(code)
            case (_?, _?): throw JSONError.field(path: "current", problem: "and recoveryCode cannot both be given")
            }

        new = try NewPasscode(
            fields.required("passcode"),
            renewsRecoveryCode: fields.optional("newRecoveryCode") ?? false,
            requireTPMGuard: fields.optional("requireTPMGuard") ?? false,
            isLoginPassword: fields.optional("isLoginPassword") ?? false)
        owner = try fields.user()
    }
}

struct NewPasscode: Sendable {
    let passcode: WeakSecret
    var renewsRecoveryCode: Bool
    let requireTPMGuard: Bool
    let isLoginPassword: Bool

    init(_ passcode: WeakSecret, renewsRecoveryCode: Bool, requireTPMGuard: Bool, isLoginPassword: Bool)
        throws(KeystoreError)
    {
        try passcode.checkLength(atLeast: Limits.shortestPasscode, as: "passcode")
        self.passcode = passcode
        self.renewsRecoveryCode = renewsRecoveryCode
        self.requireTPMGuard = requireTPMGuard
        self.isLoginPassword = isLoginPassword
    }
}

package struct OfferLoginPasswordRequest: Request {
    let password: WeakSecret
    let newPassword: WeakSecret?
    let owner: Owner?
    let isRemote: Bool

    package init(from fields: inout Fields) throws {
        password = try fields.required("password")
        newPassword = try fields.optional("newPassword")
        owner = try fields.user()
        isRemote = try fields.optional("remote") ?? false
    }
}

package struct WatchPromptsRequest: Request {
    let ownCallsOnly: Bool
    let notices: Bool

    package init(from fields: inout Fields) throws {
        ownCallsOnly = try fields.optional("ownCallsOnly") ?? false
        notices = try fields.optional("notices") ?? false
    }
}

package struct AnswerPromptRequest: Request {
    enum Answer: Sendable {
        case refusal
        case presence(approves: Bool)
        case passcode(WeakSecret)
    }

    let id: String
    let answer: Answer

    package init(from fields: inout Fields) throws {
        id = try fields.required("id")
        answer =
            switch try (fields.optional("passcode", as: WeakSecret.self), fields.optional("approve", as: Bool.self)) {
            case (nil, nil): .refusal
            case (nil, let approves?): .presence(approves: approves)
            case (let passcode?, nil): .passcode(passcode)
            case (_?, _?): throw JSONError.field(path: "approve", problem: "and passcode cannot both be given")
            }
    }
}

package struct ListEventsRequest: Request {
    let limit: Int
    let alias: Alias?
    let since: Int?
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        limit = try fields.limit(atMost: Limits.eventsInPage)
        alias = try fields.optional("alias")
        since = try fields.optional("since")
        owner = try fields.user()
    }
}
