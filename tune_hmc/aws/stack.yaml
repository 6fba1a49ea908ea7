AWSTemplateFormatVersion: "2010-09-09"
Description: The security group of a tune_hmc cluster, and the rights of its head.

Parameters:
  Vpc: {Type: "AWS::EC2::VPC::Id"}
  SshFrom: {Type: String}
  Bucket: {Type: String}
  WorkerType: {Type: String}

Resources:
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from one range, and all traffic among the nodes
      VpcId: {Ref: Vpc}
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  AmongNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [Group, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [Group, GroupId]}
      IpProtocol: "-1"

  # The head can start only this cluster's kind of worker, and can end only this cluster's nodes.
  # Ray tags each with the cluster's name, which is the stack's.
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: head
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                Resource: "*"  # these take no narrower one
              - Effect: Allow
                Action: [ec2:RunInstances]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
                Condition:
                  StringEquals:
                    aws:RequestTag/ray-cluster-name: {Ref: "AWS::StackName"}
                    ec2:InstanceType: {Ref: WorkerType}
              - Effect: Allow
                Action: [ec2:RunInstances]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}::image/*"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/${AWS::StackName}"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Group.GroupId}"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*"
              - Effect: Allow
                Action: [ec2:CreateTags]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
                Condition:
                  StringEquals: {ec2:CreateAction: RunInstances}
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
                Condition:
                  StringEquals:
                    aws:ResourceTag/ray-cluster-name: {Ref: "AWS::StackName"}
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}"}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}/*"}
  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [{Ref: Role}]

Outputs:
  Group: {Value: {Fn::GetAtt: [Group, GroupId]}}
  Profile: {Value: {Fn::GetAtt: [Profile, Arn]}}
