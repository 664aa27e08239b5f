internal import CPAM

// What libpam calls. Each returns PAM_IGNORE whatever happens, so that the module has no say in who gets in.

public typealias ModuleArguments = UnsafePointer<UnsafePointer<CChar>?>

/// The stack's verdict is not known yet, so the password is only kept.
@c(pam_sm_authenticate)
public func authenticate(_ handle: OpaquePointer?, _ flags: Int32, _ count: Int32, _ words: ModuleArguments?) -> Int32 {
    withTransaction(handle) { transaction in
        PendingPassword.clear(in: transaction)
        guard let options = Options(count, words, in: transaction) else { return }
        PendingPassword.keepPassword(of: transaction, options: options)
    }
}

@c(pam_sm_setcred)
public func setCredentials(_ handle: OpaquePointer?, _ flags: Int32, _: Int32, _: ModuleArguments?) -> Int32 {
    withTransaction(handle) { transaction in
        if flags & Int32(PAM_DELETE_CRED) == 0 { PendingPassword.find(in: transaction)?.offer(in: transaction) }
        PendingPassword.clear(in: transaction)
    }
}

@c(pam_sm_open_session)
public func openSession(_ handle: OpaquePointer?, _: Int32, _: Int32, _: ModuleArguments?) -> Int32 {
    withTransaction(handle) { transaction in
        PendingPassword.find(in: transaction)?.offer(in: transaction)
        PendingPassword.clear(in: transaction)
    }
}

/// The daemon learns from logind when a login at a screen ends. Of a remote one it learns here.
@c(pam_sm_close_session)
public func closeSession(_ handle: OpaquePointer?, _: Int32, _: Int32, _: ModuleArguments?) -> Int32 {
    withTransaction(handle, Relock.fire)
}

@c(pam_sm_chauthtok)
public func changeToken(_ handle: OpaquePointer?, _ flags: Int32, _ count: Int32, _ words: ModuleArguments?) -> Int32 {
    withTransaction(handle) { transaction in
        guard flags & PAM_UPDATE_AUTHTOK != 0 else { return }
        // A login that had to change an expired password holds the old one, which would now be a wrong guess.
        PendingPassword.clear(in: transaction)
        guard let options = Options(count, words, in: transaction),
            let notice = PasswordChange.follow(transaction, options: options)
        else { return }
        if flags & Int32(PAM_SILENT) == 0 { transaction.tell(notice) }
    }
}

private func withTransaction(_ handle: OpaquePointer?, _ body: (Transaction) -> Void) -> Int32 {
    if let handle { body(Transaction(handle: handle)) }
    return PAM_IGNORE
}
